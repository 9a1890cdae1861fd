# Required. The origin that members dial, such as https://rooms.example.com.
publicUrl: ""

# Required. A Secret that you make, with the keys ROOMHUB_MASTER_KEY and ROOMHUB_ADMIN_TOKEN, and for Postgres
# ROOMHUB_DATABASE_URL. The chart generates none, since a master key that changed would lose every room.
existingSecret: ""

image:
  # Required. Where you pushed the image that the Dockerfile builds.
  repository: ""
  # The chart's appVersion unless set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# postgres, or sqlite on a volume of the hub's own. It cannot be changed in an installed release.
store: postgres
sqlite:
  size: 10Gi
  storageClass: ""

# How many nodes. More than one takes Postgres and NATS.
replicas: 1

nats:
  # Makes the pods a cluster. existingSecret then needs the key ROOMHUB_NATS_URL, with any user and password in the URL.
  enabled: false
  # A Secret with files for NATS, and which of its keys holds each. All are optional.
  filesSecret: ""
  creds: ""
  ca: ""
  cert: ""
  key: ""

# How long a node of a cluster goes on serving once its pod is deleted, so that the ingress stops sending to it first.
# It takes Kubernetes 1.30; set 0 on an older one.
preStopSeconds: 10

# The labels of Kubernetes's nodes over which a cluster's pods are spread, where there is room.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]

# The ranges from which your ingress controller connects. Required with an ingress: without them all members would
# share one address's limits.
trustedProxies: []

# More keys of the hub's configuration file, such as `post_rate: 5`.
settings:
  log_format: json

# More variables, as in a container's `env`: OTEL_EXPORTER_OTLP_ENDPOINT, RUST_LOG.
env: []

# More volumes and their mounts, such as one with the certificate that Postgres's `sslrootcert` names.
volumes: []
volumeMounts: []

service:
  type: ClusterIP
  port: 8470
  annotations: {}

# For members only, at the host of publicUrl. The controller must pass WebSockets, and wait 90 seconds for an answer.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # A Secret with the certificate. Leave it empty if the controller has its own.
  tlsSecret: ""

admin:
  # Gives the admin API and console a Service inside the cluster. Otherwise only `kubectl port-forward` reaches them.
  service: false

# For the Prometheus Operator, and Grafana's dashboard sidecar.
monitoring:
  podMonitor: false
  # Labels by which your Prometheus selects monitors and rules.
  labels: {}
  # --set-file monitoring.rules=deploy/prometheus/alerts.yml
  rules: ""
  # --set-file monitoring.dashboards.service=deploy/grafana/dashboards/service.json
  dashboards: {}

resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
