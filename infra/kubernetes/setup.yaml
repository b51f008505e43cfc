# Migrates, then puts the model in the catalogue. It removes itself, so each apply runs it anew.
apiVersion: batch/v1
kind: Job
metadata: {name: setup}
spec:
  ttlSecondsAfterFinished: 60
  template:
    spec:
      restartPolicy: OnFailure
      initContainers:
        - name: migrate
          image: sysvec-web
          args: [migrate]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: serving}
            - secretRef: {name: platform}
      containers:
        - name: add-model
          image: sysvec-web
          args:
            - manage
            - base_model
            - set
            - $(MODEL)
            - --revision=$(MODEL_REVISION)
            - --inference-url=http://inference:8001
            - --default
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: serving}
            - secretRef: {name: platform}
