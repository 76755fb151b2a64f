{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $name := include "deskfleet.name" $ }}
{{- $text := $.Files.Get "files/monitoring/rules.yaml"
  | replace `per_hour15m{job="deskfleet"} > 100` (printf `per_hour15m{job="deskfleet"} > %v` .spendUsdPerHour)
  | replace `job="deskfleet"` (printf `namespace=%q, job=%q` $.Release.Namespace $name) }}
{{- $settings := . }}
{{- $rules := list }}
{{- $unknown := .disabled }}
{{- range (first (fromYaml $text).groups).rules }}
{{- if .alert }}
{{- $unknown = without $unknown .alert }}
{{- $_ := set .annotations "runbook_url" (replace "docs/how-to/runbook.md" $settings.runbookUrl .annotations.runbook_url) }}
{{- end }}
{{- if not (has .alert $settings.disabled) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- if $unknown }}
{{- fail (printf "monitoring.prometheusRule.disabled: there is no alert named %s" (first $unknown)) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{ include "deskfleet.monitoringLabels" (list $ .labels) }}
spec:
  groups:
    - name: deskfleet
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- end }}
