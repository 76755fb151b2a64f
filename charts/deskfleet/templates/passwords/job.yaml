{{- define "deskfleet.passwordsPod" -}}
metadata:
  labels:
    {{- include "deskfleet.labels" (list . "passwords") | nindent 4 }}
spec:
  restartPolicy: OnFailure
  serviceAccountName: {{ include "deskfleet.name" . }}-passwords
  {{- include "deskfleet.podBasics" (list . 1000) | nindent 2 }}
  {{- include "deskfleet.placement" (pick .Values.controller "nodeSelector" "tolerations") | indent 2 }}
  containers:
    - name: passwords
      {{- include "deskfleet.image" (list . "fleet") | nindent 6 }}
      args: [python, -m, controller.pool.chart_passwords, {{ quote .Release.Namespace }}, {{ include "deskfleet.passwords" . }}]
      {{- include "deskfleet.restricted" . | nindent 6 }}
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits: {memory: 512Mi}
{{- end }}
{{- if not .Values.passwords.secretName }}
{{- $pod := include "deskfleet.passwordsPod" . }}
# Not a hook, so that the rendered chart installs without Helm.
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so a changed one takes a new name.
  name: {{ include "deskfleet.name" . }}-passwords-{{ sha256sum $pod | trunc 6 }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "deskfleet.labels" (list . "passwords") | nindent 4 }}
spec:
  template:
    {{- $pod | nindent 4 }}
{{- end }}
