{{- if and .Values.networkPolicy.enabled (not .Values.broker.urlSecretName) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deskfleet.metadata" (list . "rabbitmq") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "rabbitmq") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 5672}]
      from:
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "controller") | nindent 14 }}
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "pod") | nindent 14 }}
{{- end }}
