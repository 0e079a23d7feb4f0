# An example: the model in the folder `english` of the claim `models`, scaled by KEDA.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: english
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/autoscalerClass: keda
spec:
  predictor:
    model:
      modelFormat: {name: parley}
      protocolVersion: v2
      storageUri: pvc://models/english
    terminationGracePeriodSeconds: 315
    minReplicas: 2
    maxReplicas: 10
    autoScaling:
      metrics:
        - type: External
          external:
            metric:
              backend: prometheus
              serverAddress: http://prometheus.monitoring.svc:9090
              query: sum(parley_live_streams{model="english"})
            # KEDA runs one pod for each this many.
            target: {type: Value, value: "100"}
