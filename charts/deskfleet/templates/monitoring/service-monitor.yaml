{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- $name := include "deskfleet.name" $ }}
{{- $address := printf "%s-metrics.%s.svc:%s" $name $.Release.Namespace (include "deskfleet.metricsPort" $) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "deskfleet.monitoringLabels" (list $ .labels) }}
spec:
  selector:
    matchLabels:
      {{- include "deskfleet.selector" (list $ "metrics") | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .interval }}
      # Every controller exports the whole fleet's figures. These make them one target, the
      # Service, so that a plain sum() is right and a rollout starts no new series.
      relabelings:
        - {action: replace, targetLabel: __address__, replacement: {{ quote $address }}}
        - {action: replace, targetLabel: job, replacement: {{ quote $name }}}
        - {action: labeldrop, regex: pod|container}
{{- end }}
{{- end }}
