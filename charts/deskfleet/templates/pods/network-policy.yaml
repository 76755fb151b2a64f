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
    # To any address, since a cluster's resolver may be a pod, the node or a link-local cache.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 8420}]
      to:
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "controller") | nindent 14 }}
    {{- if not .Values.broker.urlSecretName }}
    - ports: [{port: 5672}]
      to:
        - podSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "rabbitmq") | nindent 14 }}
    {{- end }}
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except:
              - 10.0.0.0/8
              - 100.64.0.0/10
              - 127.0.0.0/8
              - 168.63.129.16/32 # Azure's host services
              - 169.254.0.0/16
              - 172.16.0.0/12
              - 192.0.0.0/24
              - 192.168.0.0/16
              - 198.18.0.0/15
              - 224.0.0.0/3
        - ipBlock: {cidr: "2000::/3"}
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
