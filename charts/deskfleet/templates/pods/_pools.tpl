{{/*
As JSON, by pool: the chart's values with the pool's own laid over them. Its `suffix` ends the names
of its objects.
*/}}
{{- define "deskfleet.pools" -}}
{{- $all := dict }}
{{- range $name, $pool := merge (deepCopy (.Values.pools | default dict)) (dict "default" dict) }}
{{- $pods := $pool.pods | default dict }}
{{- $own := dict "pods" $pods "images" (dict "desktop" ($pool.image | default dict)) }}
{{- $values := mergeOverwrite (deepCopy (omit $.Values "pools")) (deepCopy $own) }}
{{- /* Two choices of nodes, merged, would often fit none. */}}
{{- range $key, $value := pick $pods "nodeSelector" "affinity" }}
{{- $_ := set $values.pods $key $value }}
{{- end }}
{{- $_ := set $values "pool" (dict "name" $name "suffix" (ternary "" (print "-" $name) (eq $name "default"))) }}
{{- $_ := set $all $name $values }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* A pool's task pod. Takes (list $ VALUES), with those from deskfleet.pools. */}}
{{- define "deskfleet.podOfPool" -}}
{{- include "deskfleet.taskPod" (set (omit (first .) "Values") "Values" (last .)) }}
{{- end }}

{{/* The highest pods.maxTasks of any pool, unless kept values from before it existed have none. */}}
{{- define "deskfleet.mostTasks" -}}
{{- $most := .Values.pods.maxTasks }}
{{- if $most }}
{{- range include "deskfleet.pools" . | fromJson }}
{{- $most = max $most .pods.maxTasks }}
{{- end }}
{{- $most }}
{{- end }}
{{- end }}

{{/* What the controller needs to know of the pools, for DESKFLEET_POOLS. */}}
{{- define "deskfleet.poolLimits" -}}
{{- $all := dict }}
{{- range $name, $pool := .Values.pools }}
{{- $pods := $pool.pods | default dict }}
{{- $limits := dict "max_pods" $pool.maxPods "min_idle" $pool.minIdle "idle_s" $pods.idleSeconds "start_timeout_s" $pods.startTimeoutSeconds }}
{{- $_ := set $all $name $limits }}
{{- end }}
{{- with $all }}{{ toJson . }}{{ end }}
{{- end }}
