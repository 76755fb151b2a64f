# Separate from the controller's Service, which may be published, since this port asks for no token.
apiVersion: v1
kind: Service
metadata:
  {{- include "deskfleet.metadata" (list . "metrics") | nindent 2 }}
  annotations: {{ toJson (.Values.monitoring.serviceAnnotations | default dict) }}
spec:
  type: ClusterIP
  ports: [{name: metrics, port: {{ include "deskfleet.metricsPort" . }}, targetPort: metrics}]
  selector:
    {{- include "deskfleet.selector" (list . "controller") | nindent 4 }}
