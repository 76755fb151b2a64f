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
