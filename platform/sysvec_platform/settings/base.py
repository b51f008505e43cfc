"""Settings shared by every process. `SYSVEC_DATA_DIR` chooses embedded mode."""

import os
from pathlib import Path
from typing import Any

import environ

from gpu_worker.protocol.chat import MAX_BODY_BYTES
from sysvec_platform.settings.environment import number, required_settings, split_keys

env = environ.Env()
_required = required_settings(os.environ)

EMBEDDED = bool(env.str("SYSVEC_DATA_DIR", ""))
DATA_DIR = Path(env.str("SYSVEC_DATA_DIR")).resolve() if EMBEDDED else None

SECRET_KEY = _required["SECRET_KEY"]
PROMPT_KEYS = split_keys(_required["PROMPT_KEYS"])
ARTIFACT_KEYS = split_keys(_required["ARTIFACT_KEYS"])
WORKER_TOKEN = _required["WORKER_TOKEN"]
STORE_URL = _required["STORE_URL"]

LEASE_SECONDS = number("SYSVEC_LEASE_SECONDS", 60.0, least=1)

# Django

ALLOWED_HOSTS = env.list(
    "SYSVEC_ALLOWED_HOSTS", default=["localhost", "127.0.0.1", "[::1]"] if EMBEDDED else ["*"]
)
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "apps.accounts",
    "apps.vectors",
    "apps.jobs",
    "apps.chat",
    "apps.workflows",
    "apps.api",
]
MIDDLEWARE: list[str] = []
ROOT_URLCONF = "sysvec_platform.urls"
AUTH_USER_MODEL = "accounts.User"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES
# Above this size Django would spool a request's body, and so a prompt, to a plain file.
FILE_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES
TIME_ZONE = "UTC"
USE_I18N = False

_database: dict[str, Any]
if DATA_DIR and _required["DATABASE_URL"] == "sqlite://":
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "sysvec.sqlite3",
        "TEST": {"NAME": DATA_DIR / "test.sqlite3"},
        "OPTIONS": {
            # SQLite has no row locks, so a transaction takes the write lock as it starts.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        },
    }
else:
    _database = env.db_url_config(_required["DATABASE_URL"])
    _database["CONN_HEALTH_CHECKS"] = True
    _database["OPTIONS"] = {
        "pool": {
            "min_size": 1,
            "max_size": number("SYSVEC_DATABASE_POOL_SIZE", 10, least=1),
            "timeout": 10,
        },
        "connect_timeout": 5,
        # A process that freezes inside a transaction would hold its job's row for ever.
        "options": f"-c idle_in_transaction_session_timeout={max(LEASE_SECONDS, 5):.0f}s",
    } | _database.get("OPTIONS", {})
DATABASES = {"default": _database}

# Jobs

RETRY_SECONDS = number("SYSVEC_RETRY_SECONDS", 10.0, least=0)  # doubles with each failed attempt
MAX_ATTEMPTS = number("SYSVEC_MAX_ATTEMPTS", 4, least=1)
STALL_SECONDS = number("SYSVEC_STALL_SECONDS", 1800.0, least=1)

JUDGE_URL = env.str("SYSVEC_JUDGE_URL", "")
JUDGE_MODEL = env.str("SYSVEC_JUDGE_MODEL") if JUDGE_URL else ""
JUDGE_API_KEY = env.str("SYSVEC_JUDGE_API_KEY", "")

CELERY_BROKER_URL = _required["BROKER_URL"]
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if DATA_DIR and CELERY_BROKER_URL == "folder://localhost":
    CELERY_BROKER_TRANSPORT = "sysvec_platform.broker:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {"folder": DATA_DIR / "broker", "polling_interval": 0.05}
else:
    # A request waits for its publish, so give up soon: the sweeper publishes again.
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "max_retries": 1,
        "interval_start": 0,
        "socket_connect_timeout": 2,
        "socket_timeout": 5,
    }
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_TASK_PUBLISH_RETRY_POLICY = {"max_retries": 1, "interval_start": 0}
CELERY_TASK_IGNORE_RESULT = True
# With late acknowledgement and no prefetch, a busy worker hides no message from an idle one.
CELERY_TASK_ACKS_LATE = True
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
# CUDA does not survive a fork, and the solo pool blocks the broker's heartbeats.
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = 1
CELERY_WORKER_REDIRECT_STDOUTS = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False

# REST API

REST_FRAMEWORK: dict[str, Any] = {
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "SysVec",
    "DESCRIPTION": "Compile a system prompt into a steering vector, and chat without the prompt.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/v1",
    "PATH_CONVERTER_OVERRIDES": {"number": {"type": "integer", "minimum": 1}},
    "SERVE_INCLUDE_SCHEMA": False,
    "POSTPROCESSING_HOOKS": ["apps.chat.schema.add_chat_route"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}
