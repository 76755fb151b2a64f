# `helm test`: the controller reaches its database, takes the token and has no trouble with pods.
# It spends nothing, and waits for the controller, so it is harmless when applied with the rest.
apiVersion: v1
kind: Pod
metadata:
  {{- include "deskfleet.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  activeDeadlineSeconds: 600
  {{- include "deskfleet.podBasics" (list . 1000) | nindent 2 }}
  {{- include "deskfleet.placement" (pick .Values.controller "nodeSelector" "tolerations") | indent 2 }}
  containers:
    - name: test
      {{- include "deskfleet.image" (list . "fleet") | nindent 6 }}
      {{- include "deskfleet.restricted" . | nindent 6 }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 128Mi}
      env:
        {{- include "deskfleet.secretVariable" (list "TOKEN" (include "deskfleet.passwords" .) "token") | nindent 8 }}
      args:
        - python
        - -uc
        - |
          import json, os, sys, time
          from urllib.request import Request, urlopen

          url = {{ include "deskfleet.url" . | quote }}
          while True:
              try:
                  urlopen(url + "/readyz", timeout=5)
                  break
              except OSError as error:
                  print("Waiting for the controller:", error)
                  time.sleep(2)
          headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
          # Just after an install, the controller may not have reached the broker yet.
          for _ in range(45):
              try:
                  fleet = json.load(urlopen(Request(url + "/v1/fleet", headers=headers), timeout=30))
                  problem = fleet.get("pod_problem")
              except OSError as error:
                  problem = str(error)
              if not problem:
                  print("deskfleet", fleet["version"], "has these pods:", fleet["pods"])
                  sys.exit()
              time.sleep(2)
          sys.exit(problem)
