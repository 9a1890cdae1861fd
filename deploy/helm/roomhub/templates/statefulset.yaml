{{- $onSqlite := eq .Values.store "sqlite" -}}
# One database takes one hub. A StatefulSet starts a pod only when the last has gone, which a Deployment does not
# promise when its pod is evicted.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "roomhub.name" . }}
  labels: {{- include "roomhub.labels" . | nindent 4 }}
spec:
  replicas: 1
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
      # Stopping in order can take 25 seconds.
      terminationGracePeriodSeconds: 40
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
      containers:
        - name: hub
          {{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository }}
          image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: ROOMHUB_CONFIG
              value: /etc/roomhub/roomhub.toml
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/roomhub, readOnly: true}
            - {name: data, mountPath: /var/lib/roomhub}
            - {name: tmp, mountPath: /tmp}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
        - name: config
          configMap: {name: {{ include "roomhub.name" . }}}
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
