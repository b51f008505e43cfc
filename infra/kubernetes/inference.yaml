apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      containers:
        - name: inference
          image: sysvec-vllm
          args:
            - inference-worker
            - --model=$(MODEL)
            - --revision=$(MODEL_REVISION)
            - --host=0.0.0.0
            - --engine=vllm
          # Not the `platform` Secret: it holds the database's address and the key to prompts.
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: serving}
          ports:
            - {name: http, containerPort: 8001}
          startupProbe:  # the port opens once the weights are downloaded and loaded
            httpGet: {path: /healthz, port: http}
            failureThreshold: 180
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "4", memory: 32Gi}
            limits: {memory: 64Gi, nvidia.com/gpu: 1}
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 2Gi}
---
apiVersion: v1
kind: Service
metadata: {name: inference}
spec:
  selector: {app: inference}
  ports:
    - {name: http, port: 8001, targetPort: http}
---
# Adds a replica before the batches of 64 fill up. Point it at the Prometheus that scrapes them.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: inference}
spec:
  scaleTargetRef: {name: inference}
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        query: sum(avg_over_time(sysvec_inference_open_answers{namespace="sysvec"}[2m]))
        threshold: "48"
