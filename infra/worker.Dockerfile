# Training and inference workers, on a GPU or a CPU. torch's Linux wheel brings the CUDA libraries,
# and NVIDIA's container runtime the driver.
FROM python:3.11-slim-bookworm AS base
# Triton compiles a launcher for each kernel at run time.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home sysvec \
    && install --directory --owner sysvec /models \
    && python -m venv /opt/sysvec
ENV PATH=/opt/sysvec/bin:$PATH HF_HOME=/models PYTHONUNBUFFERED=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility VLLM_NO_USAGE_STATS=1
ENTRYPOINT ["sysvec-server"]

# vLLM sets its own versions of torch and transformers, so it gets an image of its own.
FROM base AS vllm
RUN --mount=target=/source pip install --no-cache-dir "/source[vllm]"
USER 10001
CMD ["inference-worker", "--help"]

FROM base AS worker
RUN --mount=target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[training]"
USER 10001
CMD ["training-worker"]
