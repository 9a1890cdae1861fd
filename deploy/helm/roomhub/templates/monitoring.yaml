{{- $labels := merge (include "roomhub.labels" . | fromYaml) .Values.monitoring.labels }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "roomhub.selector" . | nindent 6 }}
  # The rules and the dashboards select the job roomhub.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: metrics
      interval: 15s
      relabelings:
        # The pod's name outlives its address, so its series go on across a restart.
        - {action: replace, sourceLabels: [namespace, pod], separator: /, targetLabel: instance}
{{- end }}
{{- with .Values.monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "roomhub.name" $ }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- nindent 2 . }}
{{- end }}
{{- with .Values.monitoring.dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "roomhub.name" $ }}-dashboards
  labels:
    {{- toYaml $labels | nindent 4 }}
    grafana_dashboard: "1"
data:
  {{- range $name, $json := . }}
  roomhub-{{ $name }}.json: {{ toJson $json }}
  {{- end }}
{{- end }}
