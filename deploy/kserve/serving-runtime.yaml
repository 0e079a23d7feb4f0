# Parley as a runtime of KServe, in its Standard mode. See docs/guides/install.md.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: parley
spec:
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8002"
    prometheus.io/path: /metrics
  supportedModelFormats:
    - {name: parley, autoSelect: true}
  protocolVersions: [v2, grpc-v2]
  nodeSelector:
    kubernetes.io/arch: amd64
  containers:
    - name: kserve-container
      image: parley:0.1.0  # built from deploy/Dockerfile, in your registry
      args:
        - serve
        - --host=0.0.0.0
        - --http-port=8080
        - --grpc-port=9000
        - --metrics-port=8002
        - --open-metrics
        - --log-format=json
        - --exit-timeout-secs=300
        - --model={{.Name}}=/mnt/models
        - --api-key-file=/etc/parley/keys/keys
      ports:
        - {name: http, containerPort: 8080, protocol: TCP}
        - {name: grpc, containerPort: 9000, protocol: TCP}
      # The ports open once the model is loaded.
      startupProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 180
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      # A runtime cannot set the grace period that must cover this and --exit-timeout-secs; each
      # InferenceService does.
      lifecycle:
        preStop:
          exec:
            command: [sleep, "5"]
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
        seccompProfile:
          type: RuntimeDefault
      resources:
        requests: {cpu: "2", memory: 4Gi}
        limits: {cpu: "2", memory: 4Gi}
      volumeMounts:
        - {name: cache, mountPath: /var/cache/parley}
        - {name: uploads, mountPath: /tmp}
        - {name: keys, mountPath: /etc/parley/keys, readOnly: true}
  volumes:
    - {name: cache, emptyDir: {}}
    - {name: uploads, emptyDir: {}}
    - {name: keys, secret: {secretName: parley-keys}}
