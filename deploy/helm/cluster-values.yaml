# Three nodes on Postgres and NATS, behind an ingress. roomhub/values.yaml describes each value.
publicUrl: https://rooms.example.com
existingSecret: roomhub
image:
  repository: registry.example.com/roomhub
replicas: 3
nats:
  enabled: true
  # For a NATS with a private authority. Without one, remove these two.
  filesSecret: roomhub-nats
  ca: ca.crt
trustedProxies: [10.244.0.0/16]
ingress:
  enabled: true
  tlsSecret: roomhub-tls
