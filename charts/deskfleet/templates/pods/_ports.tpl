{{/* The port of the desktop's proxy. Landlock leaves it open on every host. */}}
{{- define "deskfleet.proxyPort" -}}19283{{- end }}

{{/* The ports that a task's pod may reach on other hosts, as JSON. An empty list is every port. */}}
{{- define "deskfleet.outwardPorts" -}}
{{- $policy := .Values.networkPolicy }}
{{- $proxy := include "deskfleet.proxyPort" . | int }}
{{- $ports := list }}
{{- $singles := $policy.ports }}
{{- if and $policy.closeProxyPort (not $singles) }}
{{- $ports = list (dict "port" 1 "endPort" (sub $proxy 1)) (dict "port" (add1 $proxy) "endPort" 65535) }}
{{- /* A plugin that ignores endPort opens only a range's first port. These keep the web, a company proxy and a broker in reach. */}}
{{- $singles = list 80 443 3128 5671 5672 8000 8080 8443 }}
{{- end }}
{{- range $singles }}
{{- $ports = append $ports (dict "port" (int .)) }}
{{- end }}
{{- include "deskfleet.refuseProxyPort" (list $ "networkPolicy.ports" $ports) }}
{{- toJson $ports }}
{{- end }}

{{/* Takes (list $ VALUE_NAME PORTS), with ports as in a NetworkPolicy. */}}
{{- define "deskfleet.refuseProxyPort" -}}
{{- $proxy := include "deskfleet.proxyPort" . | int }}
{{- if (first .).Values.networkPolicy.closeProxyPort }}
{{- range last . }}
{{- $covers := or (not .port) (and (le (int .port) $proxy) (ge (int (.endPort | default .port)) $proxy)) }}
{{- if and $covers (eq (.protocol | default "TCP") "TCP") }}
{{- fail (printf "%s opens TCP port %d, by which a desktop can go round allow_hosts. Leave that port out, or set networkPolicy.closeProxyPort=false." (index $ 1) $proxy) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
