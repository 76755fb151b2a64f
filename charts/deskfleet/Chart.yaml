apiVersion: v2
name: deskfleet
description: A self-hosted fleet that runs many Claude computer-use tasks at once.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
