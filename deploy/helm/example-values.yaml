# A hub on Postgres behind an ingress. roomhub/values.yaml describes each value.
publicUrl: https://rooms.example.com
existingSecret: roomhub
image:
  repository: registry.example.com/roomhub
trustedProxies: [10.244.0.0/16]
ingress:
  enabled: true
  tlsSecret: roomhub-tls
