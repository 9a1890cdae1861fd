{{- $onSqlite := eq .Values.store "sqlite" }}
{{- $nats := .Values.nats }}
{{- $several := gt (int .Values.replicas) 1 }}
{{- if and $onSqlite (or $several $nats.enabled) }}
{{- fail "SQLite serves one node; for several replicas, or NATS, set store to postgres" }}
{{- end }}
{{- if and $several (not $nats.enabled) }}
{{- fail "several replicas need nats.enabled; without it all but one would be standbys, which are never ready" }}
{{- end }}
{{- $natsFiles := dict }}
{{- range $setting, $key := pick $nats "creds" "ca" "cert" "key" }}
{{- if and $nats.enabled $key }}{{ $_ := set $natsFiles $setting $key }}{{ end }}
{{- end }}
{{- if and $nats.enabled $nats.filesSecret (not $natsFiles) }}
{{- fail "set nats.creds, nats.ca or nats.cert to the key in nats.filesSecret that holds that file" }}
{{- end }}
{{- $pause := ternary (int .Values.preStopSeconds) 0 $nats.enabled }}
# A StatefulSet keeps the nodes' names, and starts a pod only when the last of that name has gone. A Deployment does
# not promise that when a pod is evicted, and SQLite needs it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
spec:
  replicas: {{ int .Values.replicas }}
  {{- if $nats.enabled }}
  # The ingress learns of one new pod before the next is stopped.
  minReadySeconds: 10
  {{- end }}
  serviceName: {{ include "roomhub.name" . }}
  # So that an upgrade can replace a pod that never became ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "roomhub.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "roomhub.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "roomhub.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      # They would be variables that begin with ROOMHUB_, as the hub's settings do.
      enableServiceLinks: false
      # Stopping in order can take 36 seconds.
      terminationGracePeriodSeconds: {{ add 40 $pause }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      {{- if $nats.enabled }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "roomhub.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: hub
          {{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
          image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: ROOMHUB_CONFIG
              value: /etc/roomhub/roomhub.toml
            - name: ROOMHUB_NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- if not .Values.admin.service }}
            - name: ROOMHUB_ADMIN_LISTEN
              value: 127.0.0.1:8471
            {{- end }}
            - name: ROOMHUB_MASTER_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "roomhub.secret" . }}, key: ROOMHUB_MASTER_KEY}
            - name: ROOMHUB_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ include "roomhub.secret" . }}, key: ROOMHUB_ADMIN_TOKEN}
            {{- if not $onSqlite }}
            - name: ROOMHUB_DATABASE_URL
              valueFrom:
                secretKeyRef: {name: {{ include "roomhub.secret" . }}, key: ROOMHUB_DATABASE_URL}
            {{- end }}
            {{- if $nats.enabled }}
            - name: ROOMHUB_NATS_URL
              valueFrom:
                secretKeyRef: {name: {{ include "roomhub.secret" . }}, key: ROOMHUB_NATS_URL}
            {{- end }}
            {{- range $setting, $key := $natsFiles }}
            - name: ROOMHUB_NATS_{{ upper $setting }}
              value: /etc/roomhub-nats/{{ $setting }}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: members, containerPort: 8470}
            - {name: admin, containerPort: 8471}
            - {name: metrics, containerPort: 8472}
          # Ten minutes, for migrations.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 4
          {{- with $pause }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/roomhub, readOnly: true}
            - {name: data, mountPath: /var/lib/roomhub}
            - {name: tmp, mountPath: /tmp}
            {{- if $natsFiles }}
            - {name: nats, mountPath: /etc/roomhub-nats, readOnly: true}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
        - name: config
          configMap: {name: {{ include "roomhub.name" . }}}
        {{- if $natsFiles }}
        - name: nats
          secret:
            secretName: {{ required "set nats.filesSecret to the Secret with the files for NATS" $nats.filesSecret | quote }}
            # 0440: the hub reads them through its fsGroup.
            defaultMode: 288
            items:
              {{- range $setting, $key := $natsFiles }}
              - {key: {{ quote $key }}, path: {{ $setting }}}
              {{- end }}
        {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- if not $onSqlite }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if $onSqlite }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.sqlite.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.sqlite.size }}}
  {{- end }}
