{{- $ports := include "parley.ports" . | fromYaml | merge (dict "metrics" 8002) }}
{{- $scheme := .Values.tlsSecret | empty | ternary "HTTP" "HTTPS" }}
{{- if and .Values.apiKeys.management (not .Values.apiKeys.secret) }}
{{- fail "apiKeys.management needs apiKeys.secret" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "parley.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  progressDeadlineSeconds: {{ add .Values.startupSeconds 300 }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "parley.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "parley.selector" . | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ $ports.metrics | quote }}
        prometheus.io/path: /metrics
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # Longer than the drain, so that Parley ends its streams itself.
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 10 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: parley
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --host=0.0.0.0
            {{- range $name, $port := $ports }}
            - --{{ $name }}-port={{ $port }}
            {{- end }}
            - --open-metrics
            - --log-format=json
            - --exit-timeout-secs={{ int .Values.drain.timeoutSeconds }}
            {{- range .Values.models }}
            - {{ printf "--model=%s" . | quote }}
            {{- end }}
            {{- if .Values.apiKeys.secret }}
            - --api-key-file=/etc/parley/keys/keys
            {{- end }}
            {{- if .Values.apiKeys.management }}
            - --management-key-file=/etc/parley/keys/management-keys
            {{- end }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/parley/tls/tls.crt
            - --tls-key=/etc/parley/tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- range $name, $port := $ports }}
            - name: {{ $name }}
              containerPort: {{ $port }}
            {{- end }}
          # The ports open once the models are loaded.
          startupProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ div .Values.startupSeconds 5 }}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart cuts off every stream.
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec:
                command: [sleep, {{ int .Values.drain.delaySeconds | quote }}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/parley}
            - {name: uploads, mountPath: /tmp}
            {{- if .Values.modelVolume }}
            - {name: models, mountPath: /models, readOnly: true}
            {{- end }}
            {{- if .Values.apiKeys.secret }}
            - {name: keys, mountPath: /etc/parley/keys, readOnly: true}
            {{- end }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/parley/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: cache
          {{- .Values.cacheVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: uploads
          emptyDir: {}
        {{- with .Values.modelVolume }}
        - name: models
          {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- with .Values.apiKeys.secret }}
        - name: keys
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/arch" "amd64") .Values.nodeSelector | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
