# Secrets are only ever named here. Create them in the release's namespace.

image:
  # Where you pushed the image that the Dockerfile builds.
  repository: checkpointd
  # Empty for the chart's appVersion.
  tag: ""
  # Such as sha256:..., which then decides what is pulled.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

store:
  # sqlite, redis, mongo, postgres or mysql.
  type: sqlite
  # For all but sqlite: the Secret that holds the database's URL, and its key.
  secret: ""
  key: url

# SQLite's volume. It is kept when the release is uninstalled.
persistence:
  size: 10Gi
  storageClass: ""
  existingClaim: ""

tokens:
  # The Secret that holds the file from `checkpointd token`. Empty for no tokens.
  secret: checkpointd-tokens
  key: tokens
keys:
  # The Secret that holds the file from `checkpointd key`. Empty for no encryption at rest.
  secret: ""
  key: keys
tls:
  # A Secret with tls.crt and tls.key.
  secret: ""
  # A Secret with ca.crt. Clients then need a certificate from that authority.
  clientCaSecret: ""
# Let anyone in who can reach the pods.
allowAnonymous: false

# 0 stands for one with SQLite, and two with the other stores.
replicas: 0
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # Of resources.requests.cpu. A replica uses about one core at most.
  targetCPUUtilizationPercentage: 70
# Only made when there can be more than one replica.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The flags of the same names. Empty, 0 and false leave the server's default.
server:
  ttl: ""
  keepLast: 0
  keepInterrupted: false
  maxCheckpointSize: ""
  maxCalls: 0
  maxBytes: ""
  maxConnectionAge: ""
  slowCall: ""
# More flags for `checkpointd serve`, such as --sweep-interval=30s.
extraArgs: []

# "[::]" on an IPv6 cluster.
bindAddress: 0.0.0.0
ports:
  grpc: 7733
  health: 7734
  metrics: 9464
console:
  # Each replica then serves the console too, in plain HTTP. Put an Ingress with TLS in front of it.
  enabled: false
  port: 8080
  # The DNS names under which people open it. `kubectl port-forward` needs none.
  hosts: []
service:
  # A headless Service shows clients every replica, so that they can spread their calls.
  headless: true
  annotations: {}
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
networkPolicy:
  # Lets only the peers below reach the gRPC, metrics and console ports. An empty list stands for the release's namespace.
  enabled: false
  clients: []
  monitoring: []
  console: []
  # Egress rules, which must allow DNS and the database. Empty leaves egress open.
  egress: []
serviceAccount:
  create: false
  # Empty for the release's name if it is created, and else for the namespace's default account.
  name: ""
  annotations: {}
  # The server itself never calls Kubernetes.
  automountToken: false

resources:
  requests:
    cpu: 500m
    memory: 512Mi
# Such as OTEL_EXPORTER_OTLP_ENDPOINT.
extraEnv: []
# Such as the database's certificate authority.
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes where it can. One without a labelSelector gets that of these pods.
topologySpreadConstraints: []
priorityClassName: ""
