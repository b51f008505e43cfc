"""Logs and metrics."""

from sysvec_platform.settings.base import env

LOGGING_CONFIG = "gpu_worker.logs.configure_logging"
LOGGING = {"version": 1}  # Django calls LOGGING_CONFIG only if this is not empty

METRICS_TOKEN = env.str("SYSVEC_METRICS_TOKEN", "")
