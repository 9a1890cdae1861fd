{{/* Short enough for the label that a StatefulSet makes of its name and revision. */}}
{{- define "roomhub.name" -}}
{{- ternary .Release.Name (printf "%s-roomhub" .Release.Name) (contains "roomhub" .Release.Name) | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "roomhub.selector" -}}
app.kubernetes.io/name: roomhub
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "roomhub.labels" -}}
{{ include "roomhub.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The hub's configuration file. Values are written as JSON, as toToml would turn whole numbers into floats. */}}
{{- define "roomhub.config" -}}
public_url = {{ required "set publicUrl to the origin that members dial" .Values.publicUrl | trim | toJson }}
trusted_proxy = {{ toJson .Values.trustedProxies }}
{{- range $key, $value := .Values.settings }}
{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}

{{- define "roomhub.secret" -}}
{{ required "set existingSecret to a Secret with ROOMHUB_MASTER_KEY and ROOMHUB_ADMIN_TOKEN" .Values.existingSecret | quote }}
{{- end }}
