"""Whether the service can train and chat on its default base model."""

import asyncio
import time
from collections.abc import Callable

import httpx
import structlog
from django.db import connection

from apps.jobs.models import Worker
from apps.vectors.models import BaseModelEntry
from apps.vectors.storage import object_store
from gpu_worker.logs import describe_error
from sysvec_platform.celery import app as celery_app

TIMEOUT_SECONDS = 3.0
_FRESH_SECONDS = 0.25

logger = structlog.get_logger(__name__)


def _database() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return True


def _broker() -> bool:
    with celery_app.connection_for_write() as broker:
        broker.ensure_connection(max_retries=0)
    return True


def _store() -> bool:
    object_store().check()
    return True


def _training() -> bool:
    return Worker.objects.live().filter(base_model__is_default=True).exists()


def _inference() -> bool:
    entry = BaseModelEntry.objects.filter(is_default=True).first()
    connection.close()
    return entry is not None and _is_ready(entry.inference_url)


def _is_ready(url: str) -> bool:
    try:
        return _client.get(f"{url.rstrip('/')}/readyz").is_success
    except httpx.TransportError:
        return False


_client = httpx.Client(timeout=TIMEOUT_SECONDS, trust_env=False)
_CHECKS = {
    "database": _database,
    "broker": _broker,
    "store": _store,
    "training": _training,
    "inference": _inference,
}
_latest: dict[str, tuple[float, asyncio.Task[bool]]] = {}


async def readiness() -> dict[str, bool]:
    """Each check's result. One that does not end in time counts as failed."""
    tasks = {name: _shared_run(name) for name in _CHECKS}
    await asyncio.wait(tasks.values(), timeout=TIMEOUT_SECONDS)
    return {name: task.done() and task.result() for name, task in tasks.items()}


def _shared_run(name: str) -> asyncio.Task[bool]:
    """Anyone may ask, so callers share a run, and a dependency that hangs holds one thread."""
    now = time.monotonic()
    started, task = _latest.get(name, (0.0, None))
    if task is None or (task.done() and now - started > _FRESH_SECONDS):
        task = asyncio.create_task(asyncio.to_thread(_run, name, _CHECKS[name]))
        _latest[name] = now, task
    return task


def _run(name: str, check: Callable[[], bool]) -> bool:
    try:
        return check()
    except Exception as error:
        logger.warning("Readiness check failed", check=name, error=describe_error(error))
        return False
    finally:
        connection.close()
