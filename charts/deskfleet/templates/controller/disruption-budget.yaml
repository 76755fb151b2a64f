apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "deskfleet.metadata" (list . "controller") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "controller") | nindent 6 }}
