{{- if not .Values.database.urlSecretName }}
apiVersion: v1
kind: Service
metadata:
  {{- include "deskfleet.metadata" (list . "postgresql") | nindent 2 }}
spec:
  ports: [{name: postgresql, port: 5432}]
  selector:
    {{- include "deskfleet.selector" (list . "postgresql") | nindent 4 }}
{{- end }}
