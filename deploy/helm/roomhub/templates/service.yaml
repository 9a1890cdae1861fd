apiVersion: v1
kind: Service
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if ne .Values.service.type "ClusterIP" }}
  # Keeps clients' addresses, by which the hub limits strangers.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "roomhub.selector" . | nindent 4 }}
  ports:
    - {name: members, port: {{ .Values.service.port }}, targetPort: members}
{{- if .Values.admin.service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "roomhub.name" . }}-admin
  labels: {{- include "roomhub.labels" . | nindent 4 }}
spec:
  selector: {{- include "roomhub.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8471, targetPort: admin}
{{- end }}
