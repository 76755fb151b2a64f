{{- if not .Values.passwords.secretName }}
{{- $name := printf "%s-passwords" (include "deskfleet.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "deskfleet.metadata" (list . "passwords") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "deskfleet.metadata" (list . "passwords") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "deskfleet.metadata" (list . "passwords") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}
