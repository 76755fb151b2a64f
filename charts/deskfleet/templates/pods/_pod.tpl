{{/* A task's pod, for the controller's template and for `helm test`. It takes a pool's values. */}}
{{- define "deskfleet.taskPod" -}}
{{- $pods := .Values.pods -}}
{{- /* Unless it is told, gVisor mounts a volume apart for each container, and they share no socket. GKE tells it by itself. */}}
{{- $sharing := dict }}
{{- if and $pods.runtimeClassName (not (include "deskfleet.onGke" .)) }}
{{- $sharing = dict "dev.gvisor.spec.mount.sockets.share" "pod" "dev.gvisor.spec.mount.sockets.type" "tmpfs" "dev.gvisor.spec.mount.sockets.options" "rw,rprivate" }}
{{- end -}}
metadata:
  labels:
    {{- merge (include "deskfleet.labels" (list . "pod") | fromYaml) (dict "deskfleet/desktop" .Values.pool.name) $pods.labels | toYaml | nindent 4 }}
  annotations:
    {{- merge (dict "kubectl.kubernetes.io/default-container" "agent") (include "deskfleet.identityAnnotations" . | fromYaml) $pods.annotations $sharing | toYaml | nindent 4 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- /* With a key, pods keep the namespace's default account, and any pull secrets that it has. */}}
  {{- if (include "deskfleet.provider" . | fromJson).identity }}
  serviceAccountName: {{ include "deskfleet.name" . }}-pod
  {{- end }}
  # A pod that is deleted while it runs a task finishes it.
  terminationGracePeriodSeconds: {{ add $pods.lifeSeconds 120 }}
  {{- $deadline := add $pods.lifeSeconds 86400 }}
  # The agent enforces its own lifetime, and a day more if holds need it. This ends one that hangs.
  activeDeadlineSeconds: {{ add $deadline $pods.startTimeoutSeconds 120 }}
  {{- include "deskfleet.podBasics" (list . 1000) | nindent 2 }}
  {{- include "deskfleet.placement" $pods | indent 2 }}
  containers:
    # No secret may be named or mounted here: the model has a shell in this container.
    - name: desktop
      {{- include "deskfleet.image" (list . "desktop") | nindent 6 }}
      command: [python, -P, -m, agent_pod.desktop, --socket-dir, /run/deskfleet, {{ ternary "--landlock" "--no-landlock" $pods.desktop.landlock }}]
      {{- include "deskfleet.restricted" . | nindent 6 }}
      resources: {{ toJson $pods.desktop.resources }}
      env:
        - {name: HOME, value: /home/deskfleet}
        {{- if $pods.desktop.webgl }}
        - {name: DESKFLEET_WEBGL, value: "true"}
        {{- end }}
        {{- if .Values.network.caBundle.configMapName }}
        - {name: DESKFLEET_CA_BUNDLE, value: /etc/deskfleet/ca/ca.crt}
        {{- end }}
        {{- range $pods.desktop.env }}
        - {{ toJson . }}
        {{- end }}
      volumeMounts:
        - {name: sockets, mountPath: /run/deskfleet, readOnly: true}
        - {name: home, mountPath: /home/deskfleet}
        - {name: desktop-tmp, mountPath: /tmp}
        - {name: shm, mountPath: /dev/shm}
        {{- include "deskfleet.caMount" . | nindent 8 }}
    - name: agent
      {{- include "deskfleet.image" (list . "fleet") | nindent 6 }}
      args: [python, -m, agent_pod]
      {{- include "deskfleet.restricted" . | nindent 6 }}
      resources: {{ toJson $pods.agent.resources }}
      env:
        - {name: DESKFLEET_URL, value: {{ include "deskfleet.url" . | quote }}}
        - {name: DESKFLEET_DESKTOP_DIR, value: /run/deskfleet}
        {{- with $pods.maxTasks }}
        - {name: DESKFLEET_POD_TASKS, value: {{ toJson . | quote }}}
        {{- end }}
        - {name: DESKFLEET_POD_LIFE_S, value: {{ toJson $pods.lifeSeconds | quote }}}
        - {name: DESKFLEET_POD_DEADLINE_S, value: {{ toJson $deadline | quote }}}
        {{- /* GKE waits an hour for a node's pods, whatever their grace period. */}}
        {{- with $pods.drainSeconds | default (and (include "deskfleet.onGke" .) 3600) }}
        - {name: DESKFLEET_POD_DRAIN_S, value: {{ toJson . | quote }}}
        {{- end }}
        {{- with .Values.apiKey.workspaceId }}
        - {name: ANTHROPIC_WORKSPACE_ID, value: {{ quote . }}}
        {{- end }}
        {{- with .Values.networkPolicy.clusterRanges }}
        - {name: DESKFLEET_CLUSTER_RANGES, value: {{ join "," . | quote }}}
        {{- end }}
        {{- include "deskfleet.providerVariables" . | indent 8 }}
        {{- include "deskfleet.secretVariable" (list "DESKFLEET_POD_KEY" (include "deskfleet.passwords" .) "pod-key") | nindent 8 }}
        {{- include "deskfleet.brokerVariables" . | nindent 8 }}
        {{- include "deskfleet.networkVariables" . | indent 8 }}
        {{- range $pods.agent.env }}
        - {{ toJson . }}
        {{- end }}
      readinessProbe:
        exec: {command: [test, -e, /tmp/ready]}
        periodSeconds: 5
        timeoutSeconds: 5
      volumeMounts:
        - {name: sockets, mountPath: /run/deskfleet}
        - {name: agent-tmp, mountPath: /tmp}
        {{- include "deskfleet.identityMount" . | nindent 8 }}
        {{- include "deskfleet.caMount" . | nindent 8 }}
  volumes:
    - {name: sockets, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
    - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ quote $pods.desktop.sharedMemory }}}}
    - {name: home, emptyDir: {sizeLimit: {{ quote $pods.desktop.disk }}}}
    - {name: desktop-tmp, emptyDir: {sizeLimit: {{ quote $pods.desktop.disk }}}}
    - {name: agent-tmp, emptyDir: {}}
    {{- include "deskfleet.identityVolume" . | nindent 4 }}
    {{- include "deskfleet.caVolume" . | nindent 4 }}
{{- end }}
