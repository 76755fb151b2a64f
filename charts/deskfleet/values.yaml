# Who serves the model. Agents sign in with a workload identity if the provider's values below give
# one, and otherwise with apiKey. See docs/reference/chart.md#the-provider.
provider:
  # anthropic, bedrock, vertex or foundry.
  name: anthropic
  # A gateway or a private endpoint, in place of the provider's own address. Vertex's ends in /v1,
  # and Foundry's in /anthropic.
  baseUrl: ""
  # The audience of a workload identity's token, if your trust set-up names an unusual one.
  tokenAudience: ""
  anthropic:
    # A workload identity: the first two, and the rule's service account.
    federationRuleId: ""
    organizationId: ""
    serviceAccountId: ""
  bedrock:
    region: ""
    # Where calls may be served: global, us, eu, jp, au, apac, ca or us-gov. Empty is global,
    # which is any region, or us-gov in GovCloud.
    geography: ""
    # A workload identity.
    roleArn: ""
  vertex:
    # global, which is any region, or us, eu or one region.
    region: ""
    projectId: ""
    # A workload identity: //iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/NAME,
    # or on GKE identitynamespace:PROJECT.svc.id.goog:ISSUER.
    identityProvider: ""
    # The address of a Google service account for that identity to act as, if it has no role itself.
    serviceAccount: ""
  foundry:
    resource: ""
    # A workload identity.
    clientId: ""
    tenantId: ""
    # For a national cloud.
    authorityHost: ""

# The Secret that holds the provider's key, which for Vertex is a file of credentials. Only agents get it.
apiKey:
  secretName: anthropic
  key: api-key
  # For a key that can act in several workspaces: the id of one, such as wrkspc_011CZk.
  workspaceId: ""

# In all pools together.
maxPods: 10
# Warm pods that wait for a task of the default pool, in addition to those that its queue needs.
minIdle: 0

# Pools with their own image and queue, which a task names in `desktop`. A task that names none runs
# in the pool `default`, which you may list too. See docs/reference/chart.md#pools.
pools: {}
#   java:
#     # Over images.desktop.
#     image: {repository: desktop-java, tag: "3"}
#     maxPods: 4
#     minIdle: 0
#     # Over `pods`.
#     pods:
#       nodeSelector: {size: large}
#       desktop:
#         resources: {limits: {memory: 6Gi}}

# Null means none, and for rates, what the API's response headers say.
limits:
  dailyBudgetUsd: null
  # The share of the account's rate limits that the fleet may use.
  rateShare: 1
  requestsPerMinute: null
  inputTokensPerMinute: null
  outputTokensPerMinute: null
  # Input and output together, as Bedrock's quota counts them.
  tokensPerMinute: null
  # This many failed tasks in a row hold their batch, job, host or project. With 0, none do.
  maxConsecutiveFailures: 10

images:
  # Where you pushed the fleet and desktop images, such as registry.example.com/automation.
  registry: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []
  # An empty tag means the chart's appVersion.
  fleet:
    repository: deskfleet
    tag: ""
  desktop:
    repository: deskfleet-desktop
    tag: ""

passwords:
  # A Secret of yours with the keys token, pod-key, database-password and broker-password.
  # It may have session-keys too, which encrypt kept sign-ins. By default the token does.
  # Without one, a Job creates it in the cluster, once.
  secretName: ""

controller:
  replicas: 1
  retentionDays: 30
  # Days after which a finished task is deleted, with all its files. It cannot be undone.
  deleteAfterDays: never
  # Task labels that the metrics split cost by.
  costLabels: []
  # A Secret with the values that tasks may type, one key for each secret.
  taskSecretsName: ""
  # A Secret whose key mcp.json lists your MCP servers.
  mcpSecretName: ""
  # Adds to or overrides the built-in table of models.
  models: {}
  # Extra environment variables, as in a container's spec.
  env: []
  envFrom: []
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 250m, memory: 384Mi}
    limits: {memory: 1Gi}
  labels: {}
  # Of its pods, such as those that Vault's injector reads. See docs/how-to/use-secrets.md.
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

pods:
  # The most tasks that a pod serves, one after another, each on a new desktop. With 1, each task
  # has a pod of its own.
  maxTasks: 100
  # A pod's maximum lifetime, waits for approvals and permits included. A pod takes no task
  # after a tenth of it, so a task can count on nine tenths, less 90 seconds. A task that has
  # acted gets up to a day more, for the time that it spends in holds.
  lifeSeconds: 7200
  # How long your cluster waits for a pod on a node that it drains, if that is less than the pod's
  # grace period. A busy pod wraps its task up in time. Null is an hour on GKE, and elsewhere no limit.
  drainSeconds: null
  # How long a pod that nothing needs is kept.
  idleSeconds: 30
  startTimeoutSeconds: 600
  kubernetesCallsPerSecond: 20
  runtimeClassName: ""
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  agent:
    env: []
    resources:
      requests: {cpu: 100m, memory: 192Mi}
      limits: {memory: 768Mi}
  desktop:
    # Whether Landlock keeps the desktop to its proxy, where the kernel has it. Without it, a
    # network namespace or loopback sockets do. The desktop never runs unconfined.
    landlock: true
    # WebGL in software, which is less safe. Only for applications that you trust.
    webgl: false
    sharedMemory: 512Mi
    # For each of its home and /tmp.
    disk: 2Gi
    # A task's shell can read these.
    env: []
    resources:
      requests: {cpu: 400m, memory: 768Mi}
      limits: {memory: 2Gi}

database:
  # A Secret with the URL of your own PostgreSQL. With it, the chart runs none.
  urlSecretName: ""
  urlKey: url
  image: postgres:17.6-bookworm
  storage:
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

broker:
  # A Secret with the URL of your own RabbitMQ. With it, the chart runs none.
  urlSecretName: ""
  urlKey: url
  image: rabbitmq:4.1.4
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

# Screenshots and files go to S3 if its url is set, and otherwise to a volume.
files:
  s3:
    # s3://bucket/prefix
    url: ""
    region: ""
    endpoint: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. A workload identity needs none.
    secretName: ""
  storage:
    size: 50Gi
    className: ""
    accessMode: ReadWriteOnce

network:
  # A corporate proxy, such as http://proxy.example.com:3128, and the hosts that bypass it.
  proxy: ""
  # For a proxy with a password: a Secret whose key url is used instead of `proxy`.
  proxySecretName: ""
  noProxy: []
  # A ConfigMap with certificate authorities to trust, as PEM.
  caBundle:
    configMapName: ""
    key: ca.crt

# `helm test` says whether your network plugin enforces these.
networkPolicy:
  enabled: true
  # Private ranges that pods may reach: your applications, proxy, gateway or outside broker.
  privateRanges: []
  # The cluster's own addresses, where they look public: its IPv6 prefix, or public IPv4 ranges that
  # it uses privately. They count as private. Pods reach public IPv6 only once this has an IPv6 range.
  clusterRanges: []
  # Close the one port that Landlock leaves open on other hosts, by which a desktop could bypass
  # allow_hosts.
  closeProxyPort: true
  # The only TCP ports that pods may reach there and on public hosts. Empty is all but that one.
  ports: []
  # Extra rules, as in a NetworkPolicy, for applications inside the cluster. A rule that gives no
  # ports gets those above.
  egress: []
  # Who may reach the API, besides the fleet's pods, as a NetworkPolicy's `from`. Empty is anyone.
  apiFrom: []
  # Who may read the metrics, likewise. Empty is every pod in the cluster but task pods.
  metricsFrom: []

# Sheets to submit at set times, each by a CronJob. See docs/how-to/run-on-a-schedule.md.
schedules: []
# - name: balances
#   cron: "0 6 * * 1"
#   timeZone: Europe/Berlin
#   # A Secret whose key token has a token with the submit role.
#   tokenSecretName: scheduler
#   # The files of a ConfigMap are in the working folder, and those of a claim in volume/.
#   configMapName: balances
#   claimName: ""
#   sheet: accounts.csv
#   # A file of defaults, or else `job`, the name of a stored job.
#   jobFile: balances.yaml
#   # Gives --set week=2027-W01, for the job's key.
#   period: {name: week, format: "%G-W%V"}
#   # More flags of `deskfleet submit`.
#   args: [--wait]
#   suspend: false
#   resources: {}

service:
  type: ClusterIP
  port: 8420
  # A LoadBalancer needs this. Set it if the load balancer terminates TLS or is private.
  allowPlainHttp: false
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # An Ingress needs one of these two: a Secret with its certificate, or your statement that a load
  # balancer or the ingress controller holds one.
  tlsSecretName: ""
  tlsEndsElsewhere: false
  annotations: {}

# The labels are those that kube-prometheus-stack selects on. `release` is the name of its release.
monitoring:
  # For the Service of the metrics, such as prometheus.io/scrape.
  serviceAnnotations: {}
  serviceMonitor:
    enabled: false
    labels: {release: kube-prometheus-stack}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {release: kube-prometheus-stack}
    # Spending above this raises an alert.
    spendUsdPerHour: 100
    # Where your people can read the runbook. Each alert links to its own heading there.
    runbookUrl: docs/how-to/runbook.md
    # Names of alerts to leave out.
    disabled: []
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
