"""The production engine: stock vLLM with a worker class that steers."""

import os

VLLM_VERSION = "0.32.0"

# vLLM reads these when it is imported, and its child processes inherit them.
os.environ.update(
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    NCCL_SOCKET_IFNAME="lo",
    # The plugin hooks the V1 runner, the only one that runs on both CPUs and GPUs.
    VLLM_USE_V2_MODEL_RUNNER="0",
    # The worker has threads, which do not survive a fork.
    VLLM_WORKER_MULTIPROC_METHOD="spawn",
)
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
