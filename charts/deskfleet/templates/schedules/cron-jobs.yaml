{{- $seen := dict }}
{{- range .Values.schedules }}
{{- if hasKey $seen .name }}
{{- fail (printf "Two schedules are named %s." .name) }}
{{- end }}
{{- $_ := set $seen .name true }}
{{- if eq (empty .job) (empty .jobFile) }}
{{- fail (printf "Schedule %s needs one of job and jobFile." .name) }}
{{- end }}
{{- if not (or .configMapName .claimName) }}
{{- fail (printf "Schedule %s needs configMapName or claimName, for its sheet." .name) }}
{{- end }}
{{- if and (not .configMapName) (not (hasPrefix "volume/" .sheet)) }}
{{- fail (printf "Schedule %s has the files of its claim in volume/, so write volume/%s." .name .sheet) }}
{{- end }}
{{- $format := dig "period" "format" "" . }}
{{- if and (contains "%V" $format) (regexMatch "%[Yy]" $format) }}
{{- fail (printf "Schedule %s has the week %%V, whose year is %%G. With %%Y, two weeks can get the same name." .name) }}
{{- end }}
{{- /* Kubernetes adds 11 characters to name a Job. */}}
{{- $name := printf "%s-%s" (include "deskfleet.name" $) .name }}
{{- if gt (len $name) 52 }}
{{- $name = printf "%s-%s" (trunc 43 $name | trimSuffix "-") (sha256sum $name | trunc 8) }}
{{- end }}
{{- $zone := .timeZone | default "UTC" }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "deskfleet.labels" (list $ "schedule") | nindent 4 }}
spec:
  schedule: {{ quote .cron }}
  timeZone: {{ quote $zone }}
  suspend: {{ .suspend | default false }}
  # Keys keep a row from running twice, and a run that still waits must not cost the next period.
  concurrencyPolicy: Allow
  jobTemplate:
    metadata:
      labels:
        {{- include "deskfleet.labels" (list $ "schedule") | nindent 8 }}
    spec:
      template:
        metadata:
          labels:
            {{- include "deskfleet.labels" (list $ "schedule") | nindent 12 }}
        spec:
          # A failed pod is kept, with its log.
          restartPolicy: Never
          automountServiceAccountToken: false
          {{- include "deskfleet.podBasics" (list $ 1000) | nindent 10 }}
          {{- include "deskfleet.placement" (pick $.Values.controller "nodeSelector" "tolerations") | indent 10 }}
          containers:
            - name: submit
              {{- include "deskfleet.image" (list $ "fleet") | nindent 14 }}
              {{- include "deskfleet.restricted" $ | nindent 14 }}
              {{- $resources := dict "requests" (dict "cpu" "100m" "memory" "192Mi") "limits" (dict "memory" "1Gi") }}
              resources: {{ mergeOverwrite $resources (.resources | default dict) | toJson }}
              # A job with no name is known by its file's path, which no two schedules may share.
              workingDir: /work/{{ .name }}
              args:
                - python
                - -Ic
                - |
                  {{- $.Files.Get "files/scheduled_submit.py" | trim | nindent 18 }}
                - {{ quote .sheet }}
                - {{ ternary "--defaults" "--job" (empty .job) }}
                - {{ .job | default .jobFile | quote }}
                {{- range .args }}
                - {{ kindIs "string" . | ternary . (toJson .) | quote }}
                {{- end }}
              env:
                - {name: DESKFLEET_URL, value: {{ include "deskfleet.url" $ | quote }}}
                {{- include "deskfleet.secretVariable" (list "DESKFLEET_TOKEN" .tokenSecretName "token") | nindent 16 }}
                - {name: SCHEDULE, value: {{ quote .name }}}
                {{- if .configMapName }}
                - {name: CONFIG_MAP, value: /etc/deskfleet/schedule}
                {{- end }}
                {{- with .period }}
                - {name: PERIOD_NAME, value: {{ quote .name }}}
                - {name: PERIOD_FORMAT, value: {{ quote .format }}}
                - {name: TIME_ZONE, value: {{ quote $zone }}}
                - {name: CRON_JOB, value: {{ quote $name }}}
                - name: JOB
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
                {{- end }}
              volumeMounts:
                - {name: work, mountPath: /work/{{ .name }}}
                - {name: tmp, mountPath: /tmp}
                {{- if .configMapName }}
                - {name: config-map, mountPath: /etc/deskfleet/schedule, readOnly: true}
                {{- end }}
                {{- if .claimName }}
                - {name: claim, mountPath: /work/{{ .name }}/volume, readOnly: true}
                {{- end }}
          volumes:
            - {name: work, emptyDir: {}}
            - {name: tmp, emptyDir: {}}
            {{- with .configMapName }}
            - {name: config-map, configMap: {name: {{ quote . }}}}
            {{- end }}
            {{- with .claimName }}
            # Read-only here too, or the kubelet would change the group of its files.
            - {name: claim, persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}}
            {{- end }}
{{- end }}
