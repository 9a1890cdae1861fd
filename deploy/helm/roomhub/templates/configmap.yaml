apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
data:
  roomhub.toml: |
    {{- include "roomhub.config" . | nindent 4 }}
