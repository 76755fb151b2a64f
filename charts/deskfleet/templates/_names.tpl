{{/* Short enough that every name made from it, a pod's included, fits a DNS label. */}}
{{- define "deskfleet.name" -}}
{{- $name := ternary .Release.Name (printf "%s-deskfleet" .Release.Name) (contains "deskfleet" .Release.Name) -}}
{{- if gt (len $name) 40 -}}
{{ printf "%s-%s" (trunc 31 $name | trimSuffix "-") (sha256sum $name | trunc 8) }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{/* Both take (list $ COMPONENT). */}}
{{- define "deskfleet.selector" -}}
app.kubernetes.io/name: deskfleet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "deskfleet.labels" -}}
{{ include "deskfleet.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The name, namespace and labels of a component's objects. Takes (list $ COMPONENT). */}}
{{- define "deskfleet.metadata" -}}
name: {{ include "deskfleet.name" (first .) }}{{ if ne (last .) "controller" }}-{{ last . }}{{ end }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "deskfleet.labels" . | nindent 2 }}
{{- end }}

{{- define "deskfleet.passwords" -}}
{{ .Values.passwords.secretName | default (printf "%s-passwords" (include "deskfleet.name" .)) }}
{{- end }}

{{- define "deskfleet.url" -}}
http://{{ include "deskfleet.name" . }}:{{ .Values.service.port }}
{{- end }}

{{- define "deskfleet.metricsPort" -}}8421{{- end }}
