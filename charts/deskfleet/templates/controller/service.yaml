{{- if and (eq .Values.service.type "LoadBalancer") (not .Values.service.allowPlainHttp) }}
{{- fail "A LoadBalancer would publish the controller in plain HTTP, tokens included. Use an Ingress with TLS, or set service.allowPlainHttp=true if the load balancer ends TLS or is private." }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "deskfleet.metadata" (list . "controller") | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ports: [{name: http, port: {{ .Values.service.port }}, targetPort: http}]
  selector:
    {{- include "deskfleet.selector" (list . "controller") | nindent 4 }}
