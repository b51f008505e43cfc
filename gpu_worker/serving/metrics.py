"""The worker's Prometheus metrics. No label names a tenant or an artifact."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("sysvec_inference_requests", "Chat requests, by how they ended.", ["outcome"])
TOKENS = Counter("sysvec_inference_tokens", "Tokens read and written.", ["kind"])
OPEN_ANSWERS = Gauge("sysvec_inference_open_answers", "Answers being written or queued.")
FIRST_TOKEN_SECONDS = Histogram(
    "sysvec_inference_first_token_seconds", "From a request's arrival to its first token."
)
RESIDENT_ARTIFACTS = Gauge("sysvec_inference_resident_artifacts", "Artifacts in the bank.")
EVICTIONS = Counter("sysvec_inference_evictions", "Artifacts that gave up their slot.")
LOAD_SECONDS = Histogram("sysvec_inference_load_seconds", "From the store into the bank.")
