{{- with .Values.controller.models }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "deskfleet.metadata" (list $ "models") | nindent 2 }}
data:
  models.yaml: {{ toJson . | quote }}
{{- end }}
