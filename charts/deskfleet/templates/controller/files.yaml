{{- if not .Values.files.s3.url }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "deskfleet.metadata" (list . "files") | nindent 2 }}
  annotations:
    # Like the database's volume, it outlives the release.
    helm.sh/resource-policy: keep
spec:
  {{- with .Values.files.storage }}
  accessModes: [{{ .accessMode }}]
  resources:
    requests: {storage: {{ quote .size }}}
  {{- with .className }}
  storageClassName: {{ quote . }}
  {{- end }}
  {{- end }}
{{- end }}
