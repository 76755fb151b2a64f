{{/* The egress rules that task pods and schedules share. */}}
{{- define "deskfleet.toResolverAndController" -}}
# To any address, since a cluster's resolver may be a pod, the node or a link-local cache.
- ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
{{- if include "deskfleet.onOpenShift" . }}
# A policy sees the port behind a Service, and OpenShift's resolvers listen on this one.
- ports: [{port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
  to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: openshift-dns}}}]
{{- end }}
- ports: [{port: 8420}]
  to:
    - podSelector:
        matchLabels:
          {{- include "deskfleet.selector" (list . "controller") | nindent 10 }}
{{- end }}
