{{- if .Values.networkPolicy.enabled }}
{{- $ports := include "deskfleet.outwardPorts" . | fromJsonArray }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deskfleet.metadata" (list . "pod") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "pod") | nindent 6 }}
  # With no ingress rule, nothing may connect to a pod.
  policyTypes: [Ingress, Egress]
  egress:
    {{- include "deskfleet.toResolverAndController" . | nindent 4 }}
    {{- if not .Values.broker.urlSecretName }}
    - ports: [{port: 5672}]
      to:
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "rabbitmq") | nindent 14 }}
    {{- end }}
    - to:
        {{- range include "deskfleet.publicBlocks" . | fromYamlArray }}
        - ipBlock: {{ toJson . }}
        {{- end }}
        {{- range .Values.networkPolicy.privateRanges }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- with $ports }}
      ports: {{ toJson . }}
      {{- end }}
    {{- range .Values.networkPolicy.egress }}
    {{- include "deskfleet.refuseProxyPort" (list $ "networkPolicy.egress" (.ports | default list)) }}
    {{- if and $ports (not .ports) }}
    - {{ merge (dict "ports" $ports) . | toJson }}
    {{- else }}
    - {{ toJson . }}
    {{- end }}
    {{- end }}
{{- end }}
