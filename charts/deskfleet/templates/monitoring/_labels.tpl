{{/* The chart's labels overridden by the operator's, as JSON. Takes (list $ LABELS). */}}
{{- define "deskfleet.monitoringLabels" -}}
{{- $own := include "deskfleet.labels" (list (first .) "monitoring") | fromYaml -}}
{{ mergeOverwrite $own (last .) | toJson }}
{{- end }}
