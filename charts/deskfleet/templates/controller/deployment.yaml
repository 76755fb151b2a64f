{{- $name := include "deskfleet.name" . }}
{{- $controller := .Values.controller }}
{{- $oneWriter := and (not .Values.files.s3.url) (ne .Values.files.storage.accessMode "ReadWriteMany") }}
{{- if and $oneWriter (gt (int $controller.replicas) 1) }}
{{- fail "Several controllers must share their files: set files.s3.url, or files.storage.accessMode=ReadWriteMany." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "deskfleet.metadata" (list . "controller") | nindent 2 }}
spec:
  replicas: {{ $controller.replicas }}
  strategy:
    {{- if $oneWriter }}
    # The old controller has to release the volume first. Busy pods wait for the new one.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "deskfleet.selector" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "deskfleet.labels" (list . "controller") | fromYaml) $controller.labels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "deskfleet/models" (toJson $controller.models | sha256sum)) $controller.annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "deskfleet.podBasics" (list . 1000) | nindent 6 }}
      {{- include "deskfleet.placement" $controller | indent 6 }}
      {{- if not $controller.topologySpreadConstraints }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "deskfleet.selector" (list . "controller") | nindent 14 }}
      {{- end }}
      {{- if not .Values.database.urlSecretName }}
      # On a first install, waiting is quicker than the kubelet's back-off after a failed start.
      initContainers:
        - name: await-database
          {{- include "deskfleet.image" (list . "fleet") | nindent 10 }}
          args: [bash, -c, "until timeout 2 bash -c ': </dev/tcp/{{ $name }}-postgresql/5432'; do sleep 1; done"]
          {{- include "deskfleet.restricted" . | nindent 10 }}
          resources: {{ toJson $controller.resources }}
      {{- end }}
      containers:
        - name: controller
          {{- include "deskfleet.image" (list . "fleet") | nindent 10 }}
          {{- include "deskfleet.restricted" . | nindent 10 }}
          resources: {{ toJson $controller.resources }}
          ports:
            - {name: http, containerPort: 8420}
            - {name: metrics, containerPort: {{ include "deskfleet.metricsPort" . }}}
          env:
            {{- include "deskfleet.controllerVariables" . | nindent 12 }}
          {{- if or .Values.files.s3.secretName $controller.envFrom }}
          envFrom:
            {{- with .Values.files.s3.secretName }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
            {{- range $controller.envFrom }}
            - {{ toJson . }}
            {{- end }}
          {{- end }}
          # Ten minutes, since a controller first migrates the database or waits for one that does.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- if not $oneWriter }}
          # It keeps answering until the Service has stopped sending to it.
          lifecycle:
            preStop:
              exec: {command: [sleep, "3"]}
          {{- end }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- if not .Values.files.s3.url }}
            - {name: files, mountPath: /files}
            {{- end }}
            {{- if $controller.taskSecretsName }}
            - {name: secrets, mountPath: /etc/deskfleet/secrets, readOnly: true}
            {{- end }}
            {{- if $controller.mcpSecretName }}
            - {name: mcp, mountPath: /etc/deskfleet/mcp, readOnly: true}
            {{- end }}
            {{- if $controller.models }}
            - {name: models, mountPath: /etc/deskfleet/models, readOnly: true}
            {{- end }}
            {{- include "deskfleet.caMount" . | nindent 12 }}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if not .Values.files.s3.url }}
        - {name: files, persistentVolumeClaim: {claimName: {{ $name }}-files}}
        {{- end }}
        {{- with $controller.taskSecretsName }}
        - {name: secrets, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with $controller.mcpSecretName }}
        - {name: mcp, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if $controller.models }}
        - {name: models, configMap: {name: {{ $name }}-models}}
        {{- end }}
        {{- include "deskfleet.caVolume" . | nindent 8 }}
