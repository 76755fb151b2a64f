{{/* The chart's labels with the operator's laid over them, as JSON. Takes (list $ LABELS). */}}
{{- define "deskfleet.monitoringLabels" -}}
{{- $own := include "deskfleet.labels" (list (first .) "monitoring") | fromYaml -}}
{{ mergeOverwrite $own (last .) | toJson }}
{{- end }}
