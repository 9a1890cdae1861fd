{{- if .Values.ingress.enabled }}
{{- if not .Values.trustedProxies }}
{{- fail "set trustedProxies to your ingress controller's ranges, or all members would share one address's limits" }}
{{- end }}
{{- $host := (.Values.publicUrl | trim | lower | urlParse).hostname | required "publicUrl must begin with https://" }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - {hosts: [{{ quote $host }}], secretName: {{ quote . }}}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "roomhub.name" . }}
                port: {name: members}
{{- end }}
