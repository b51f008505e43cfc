apiVersion: apps/v1
kind: Deployment
metadata: {name: training}
spec:
  selector:
    matchLabels: {app: training}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # there may be no spare GPU
  template:
    metadata:
      labels: {app: training}
    spec:
      containers:
        - name: training
          image: sysvec-worker
          args: [training-worker, --model=$(MODEL)]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: serving}
            - secretRef: {name: platform}
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {memory: 64Gi, nvidia.com/gpu: 1}
---
# The database, not the broker, knows the queue. Running jobs count, so that busy workers stay.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: training}
spec:
  scaleTargetRef: {name: training}
  minReplicaCount: 0
  maxReplicaCount: 8
  pollingInterval: 5
  cooldownPeriod: 900
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        targetQueryValue: "2"
        query: >-
          SELECT count(*) FROM jobs_job
          JOIN vectors_basemodelentry AS model ON model.id = base_model_id
          WHERE status IN ('queued', 'running')
          AND model.model_id = 'meta-llama/Meta-Llama-3-8B-Instruct'
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: database}
spec:
  secretTargetRef:
    - {parameter: connection, name: platform, key: SYSVEC_DATABASE_URL}
