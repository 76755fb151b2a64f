{{- define "deskfleet.controllerVariables" -}}
{{- $name := include "deskfleet.name" . -}}
{{- $passwords := include "deskfleet.passwords" . -}}
{{ include "deskfleet.secretVariable" (list "DESKFLEET_TOKEN" $passwords "token") }}
{{ include "deskfleet.secretVariable" (list "DESKFLEET_POD_KEY" $passwords "pod-key") }}
{{- /* After the token, which is required, so that no replica starts before the Secret is made. */}}
- name: DESKFLEET_SESSION_KEYS
  valueFrom:
    # Without it, every replica derives the same key from the token.
    secretKeyRef: {name: {{ quote $passwords }}, key: session-keys, optional: true}
{{- if .Values.database.urlSecretName }}
{{ include "deskfleet.secretVariable" (list "DESKFLEET_DATABASE" .Values.database.urlSecretName .Values.database.urlKey) }}
{{- else }}
{{ include "deskfleet.secretVariable" (list "DATABASE_PASSWORD" $passwords "database-password") }}
- name: DESKFLEET_DATABASE
  value: postgresql://deskfleet:$(DATABASE_PASSWORD)@{{ $name }}-postgresql:5432/deskfleet
{{- end }}
{{ include "deskfleet.brokerVariables" . }}
{{- include "deskfleet.networkVariables" . }}
{{- $controller := .Values.controller }}
{{- $limits := .Values.limits }}
{{- $s3 := .Values.files.s3 }}
{{- $plain := dict
  "DESKFLEET_URL" "http://127.0.0.1:8420"
  "DESKFLEET_HOST" "::"
  "DESKFLEET_METRICS_PORT" (include "deskfleet.metricsPort" .)
  "DESKFLEET_POOL" "kubernetes"
  "DESKFLEET_NAMESPACE" .Release.Namespace
  "DESKFLEET_POD_TEMPLATE" (printf "%s-pod" $name)
  "DESKFLEET_POOLS" (include "deskfleet.poolLimits" .)
  "DESKFLEET_MAX_PODS" (toJson .Values.maxPods)
  "DESKFLEET_MIN_IDLE" (toJson .Values.minIdle)
  "DESKFLEET_POD_TASKS" (include "deskfleet.mostTasks" .)
  "DESKFLEET_IDLE_S" (toJson .Values.pods.idleSeconds)
  "DESKFLEET_START_TIMEOUT_S" (toJson .Values.pods.startTimeoutSeconds)
  "DESKFLEET_KUBERNETES_CALLS_PER_S" (toJson .Values.pods.kubernetesCallsPerSecond)
  "DESKFLEET_DAILY_BUDGET_USD" (toJson $limits.dailyBudgetUsd)
  "DESKFLEET_RATE_SHARE" (toJson $limits.rateShare)
  "DESKFLEET_REQUESTS_PER_MINUTE" (toJson $limits.requestsPerMinute)
  "DESKFLEET_INPUT_TOKENS_PER_MINUTE" (toJson $limits.inputTokensPerMinute)
  "DESKFLEET_OUTPUT_TOKENS_PER_MINUTE" (toJson $limits.outputTokensPerMinute)
  "DESKFLEET_TOKENS_PER_MINUTE" (toJson $limits.tokensPerMinute)
  "DESKFLEET_MAX_CONSECUTIVE_FAILURES" (toJson $limits.maxConsecutiveFailures)
  "DESKFLEET_RETENTION_DAYS" (toJson $controller.retentionDays)
  "DESKFLEET_DELETE_AFTER_DAYS" (toString ($controller.deleteAfterDays | default "never"))
  "DESKFLEET_COST_LABELS" (join "," $controller.costLabels)
  "DESKFLEET_SECRETS_DIR" (and $controller.taskSecretsName "/etc/deskfleet/secrets")
  "DESKFLEET_MCP_FILE" (and $controller.mcpSecretName "/etc/deskfleet/mcp/mcp.json")
  "DESKFLEET_MODELS_FILE" (and $controller.models "/etc/deskfleet/models/models.yaml")
  "DESKFLEET_FILES" ($s3.url | default "/files")
  "AWS_REGION" $s3.region
  "AWS_ENDPOINT_URL" $s3.endpoint
  "AWS_ALLOW_HTTP" (and (hasPrefix "http://" $s3.endpoint) "true")
}}
{{- range $variable, $value := merge $plain (include "deskfleet.provider" . | fromJson).shared }}
{{- if and $value (ne (toString $value) "null") }}
- {name: {{ $variable }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- with $controller.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
