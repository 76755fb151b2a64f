{{- if and .Values.networkPolicy.enabled .Values.schedules }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deskfleet.metadata" (list . "schedule") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "schedule") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "deskfleet.toResolverAndController" . | nindent 4 }}
{{- end }}
