{{- with .Values.monitoring.dashboards }}
{{- if .enabled }}
{{- $settings := . }}
{{- range $path, $_ := $.Files.Glob "files/monitoring/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "deskfleet.name" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "deskfleet.monitoringLabels" (list $ $settings.labels) }}
  annotations: {{ toJson $settings.annotations }}
data:
  {{- /* Grafana's sidecar puts every ConfigMap's files in one folder. */}}
  deskfleet-{{ base $path }}: |
    {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
