# No image is published. Build one from deploy/Dockerfile, and push it to your registry.
image:
  repository: parley
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2  # unless autoscaling is enabled

# Each is [NAME=]SOURCE, as for --model. `default`, which an empty list serves too, needs about 0.9 GB
# of memory and 3.5 GB of cacheVolume.
models:
  - english=vosk-model-small-en-us-0.15
# A volume with models of your own, mounted read-only at /models. For example:
#   persistentVolumeClaim: {claimName: my-models}
modelVolume: {}
# The volume for downloaded models and derived graphs. By default it is an emptyDir, so each new pod
# downloads again. A claim that all pods share must be ReadWriteMany.
cacheVolume: {}

# More flags of `parley serve`, and more variables, such as HF_TOKEN.
extraArgs: []
extraEnv: []

apiKeys:
  # A Secret whose entry `keys` has one key on each line. With "", anybody may use and manage the server.
  secret: parley-keys
  # Whether the Secret also has an entry `management-keys`.
  management: false

# A Secret of the type kubernetes.io/tls, for gRPC, HTTP and Vosk.
tlsSecret: ""

service:
  type: ClusterIP
  headless: false  # gives a balancer of your own the address of each pod
  vosk: false      # port 2700
  wyoming: false   # port 10300, which takes no key
  annotations: {}

# The longest that downloading and loading the models may take.
startupSeconds: 900

drain:
  # A stopping pod still takes new streams for this long, until the cluster routes none to it.
  delaySeconds: 5
  # Then its open streams have this long to end.
  timeoutSeconds: 300

# Needs Prometheus and its adapter; see docs/guides/install.md.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  liveStreamsPerPod: 100

# For the Prometheus Operator. Other Prometheuses can go by the pods' annotations.
podMonitor:
  enabled: false
  labels: {}

# Parley sizes its workers and its memory budget by the limits. The requests default to them.
resources:
  limits:
    cpu: 2
    memory: 4Gi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
