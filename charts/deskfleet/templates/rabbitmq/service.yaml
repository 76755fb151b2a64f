{{- if not .Values.broker.urlSecretName }}
apiVersion: v1
kind: Service
metadata:
  {{- include "deskfleet.metadata" (list . "rabbitmq") | nindent 2 }}
spec:
  ports: [{name: amqp, port: 5672}]
  selector:
    {{- include "deskfleet.selector" (list . "rabbitmq") | nindent 4 }}
{{- end }}
