{{- if gt (int .Values.replicas) 1 }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # While the database is down no pod is ready, which must not hold up the draining of a machine.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "roomhub.selector" . | nindent 6 }}
{{- end }}
