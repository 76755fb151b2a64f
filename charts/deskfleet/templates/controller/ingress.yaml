{{- with .Values.ingress }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "deskfleet.metadata" (list $ "controller") | nindent 2 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecretName }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecretName }}}]
  {{- end }}
  rules:
    - host: {{ required "An Ingress needs ingress.host." .host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "deskfleet.name" $ }}, port: {name: http}}
{{- end }}
{{- end }}
