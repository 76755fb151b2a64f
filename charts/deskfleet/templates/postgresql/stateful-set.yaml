{{- if not .Values.database.urlSecretName }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "deskfleet.metadata" (list . "postgresql") | nindent 2 }}
spec:
  serviceName: {{ include "deskfleet.name" . }}-postgresql
  replicas: 1
  selector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "postgresql") | nindent 6 }}
  template:
    metadata:
      # Without the version, so that an upgrade of deskfleet does not restart it.
      labels:
        {{- include "deskfleet.selector" (list . "postgresql") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "deskfleet.podBasics" (list . 999) | nindent 6 }}
      {{- include "deskfleet.placement" .Values.database | indent 6 }}
      containers:
        - name: postgresql
          image: {{ quote .Values.database.image }}
          imagePullPolicy: {{ .Values.images.pullPolicy }}
          {{- include "deskfleet.restricted" . | nindent 10 }}
          resources: {{ toJson .Values.database.resources }}
          ports: [{name: postgresql, containerPort: 5432}]
          env:
            - {name: POSTGRES_USER, value: deskfleet}
            - {name: POSTGRES_DB, value: deskfleet}
            {{- include "deskfleet.secretVariable" (list "POSTGRES_PASSWORD" (include "deskfleet.passwords" .) "database-password") | nindent 12 }}
            # PostgreSQL must own its folder, and a volume's root is not its own.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1, -U, deskfleet]}
            periodSeconds: 3
            timeoutSeconds: 5
            failureThreshold: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: run, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: run, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ quote .Values.database.storage.size }}}
        {{- with .Values.database.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}
