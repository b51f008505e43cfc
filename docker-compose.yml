# The production layout on one machine. See docs/operations.md.
#
#   infra/create-env > .env
#   docker compose --profile cpu up --build     # or --profile gpu
name: sysvec

# All that an inference worker gets: no database, no broker and no key to prompts.
x-inference-environment: &inference-environment
  SYSVEC_STORE_URL: s3://sysvec/
  SYSVEC_ARTIFACT_KEYS: ${SYSVEC_ARTIFACT_KEYS:?run infra/create-env > .env}
  SYSVEC_WORKER_TOKEN: ${SYSVEC_WORKER_TOKEN:?}
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_ACCESS_KEY_ID: sysvec
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?}
  AWS_DEFAULT_REGION: us-east-1
  HF_TOKEN: ${HF_TOKEN:-}

x-environment: &environment
  <<: *inference-environment
  SYSVEC_DATABASE_URL: postgres://sysvec:${POSTGRES_PASSWORD:?}@postgres/sysvec
  SYSVEC_BROKER_URL: redis://valkey:6379/0
  SYSVEC_SECRET_KEY: ${SYSVEC_SECRET_KEY:?}
  SYSVEC_PROMPT_KEYS: ${SYSVEC_PROMPT_KEYS:?}
  SYSVEC_METRICS_TOKEN: ${SYSVEC_METRICS_TOKEN:?}
  SYSVEC_PUBLIC_URL: ${SYSVEC_PUBLIC_URL:-http://localhost:8000}

# Give both, or neither. The revision is pinned so that a restart never changes the weights.
x-model: &model ${MODEL:-HuggingFaceTB/SmolLM2-360M-Instruct}
x-revision: &revision --revision=${MODEL_REVISION:-a10cc1512eabd3dde888204e902eca88bddb4951}

x-process: &process
  environment: *environment
  volumes: [models:/models]
  init: true
  restart: unless-stopped
  stop_grace_period: 70s
  depends_on:
    add-model: {condition: service_completed_successfully}
    bucket: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}

x-web: &web
  <<: *process
  build: {context: ., dockerfile: infra/web.Dockerfile}

x-worker: &worker
  <<: *process
  build: {context: ., dockerfile: infra/worker.Dockerfile, target: worker}

x-inference: &inference
  <<: *worker
  environment: *inference-environment
  networks:
    default: {aliases: [inference]}

services:
  web:
    <<: *web
    command: [web, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]

  scheduler:
    <<: *web
    command: [scheduler]

  training-cpu:
    <<: *worker
    profiles: [cpu]
    command: [training-worker]

  inference-cpu:
    <<: *inference
    profiles: [cpu]
    command: [inference-worker, --model, *model, *revision, --host, 0.0.0.0]

  # vLLM takes most of its card's memory, so each worker has a card of its own.
  training-gpu:
    <<: *worker
    profiles: [gpu]
    command: [training-worker]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${TRAINING_GPU:-0}"], capabilities: [gpu]}]

  inference-gpu:
    <<: *inference
    profiles: [gpu]
    build: {context: ., dockerfile: infra/worker.Dockerfile, target: vllm}
    command: [inference-worker, --model, *model, *revision, --host, 0.0.0.0, --engine, vllm]
    shm_size: 2gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${INFERENCE_GPU:-1}"], capabilities: [gpu]}]

  migrate:
    <<: *web
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  add-model:
    <<: *web
    command: [manage, base_model, set, *model, *revision, --inference-url, "http://inference:8001", --default]
    restart: "no"
    depends_on:
      migrate: {condition: service_completed_successfully}

  postgres:
    image: postgres:18
    environment: {POSTGRES_USER: sysvec, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: [postgres:/var/lib/postgresql]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sysvec]
      interval: 3s
      start_period: 60s

  # Its messages are only nudges, so it keeps nothing on disk.
  valkey:
    image: valkey/valkey:9
    command: [valkey-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 3s

  s3:
    image: chrislusf/seaweedfs:4.18
    command: [server, -s3, -ip=s3, -ip.bind=0.0.0.0, -master.telemetry=false]
    environment: {AWS_ACCESS_KEY_ID: sysvec, AWS_SECRET_ACCESS_KEY: "${S3_SECRET_KEY:?}"}
    volumes: [s3:/data]
    restart: unless-stopped
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 3s
      start_period: 60s

  bucket:
    <<: *web
    entrypoint: [python, -c]
    command:
      - |
        import boto3, contextlib
        s3 = boto3.client("s3")
        errors = s3.exceptions
        with contextlib.suppress(errors.BucketAlreadyExists, errors.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket="sysvec")
    restart: "no"
    depends_on:
      s3: {condition: service_healthy}

volumes:
  models:
  postgres:
  s3:
