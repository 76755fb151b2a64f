{{- if and .Values.networkPolicy.enabled (not .Values.database.urlSecretName) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deskfleet.metadata" (list . "postgresql") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "postgresql") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 5432}]
      from:
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "controller") | nindent 14 }}
{{- end }}
