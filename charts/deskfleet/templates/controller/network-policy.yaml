{{- with .Values.networkPolicy }}
{{- if .enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deskfleet.metadata" (list $ "controller") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deskfleet.selector" (list $ "controller") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8420}]
      {{- with .apiFrom }}
      from:
        - podSelector:
            matchLabels:
              {{- omit (include "deskfleet.selector" (list $ "pod") | fromYaml) "app.kubernetes.io/component" | toYaml | nindent 14 }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    # Enforced here, since privateRanges or egress may give task pods a way to the controller's address.
    - ports: [{port: {{ include "deskfleet.metricsPort" $ }}}]
      from:
        {{- with .metricsFrom }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        # Together: every pod in the cluster but the task pods of any fleet.
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [deskfleet]}]
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: app.kubernetes.io/component, operator: NotIn, values: [pod]}]
        {{- end }}
{{- end }}
{{- end }}
