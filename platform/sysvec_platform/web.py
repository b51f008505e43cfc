"""What `sysvec-server web` serves: Django with request ids, logs, metrics and the probes.

The probes bypass Django, so that they answer whatever the Host header or the database's state.
"""

import asyncio
import hmac
import time
import uuid
from http import HTTPMethod
from typing import Any

import structlog
from django.conf import settings
from django.http import HttpResponse, JsonResponse
from django.urls import Resolver404, resolve
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from sysvec_platform import asgi  # sets Django up, so it comes before any import of a model

# isort: split
from apps.common.errors import Unauthenticated
from sysvec_platform import health, metrics

Scope = dict[str, Any]

_CLIENT_LEFT = 499
_UNMATCHED = "unmatched"

logger = structlog.get_logger(__name__)


async def application(scope: Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    if scope["method"] in ("GET", "HEAD") and (probe := _PROBES.get(scope["path"])):
        response = await probe(scope)
        headers = [(name.encode(), value.encode()) for name, value in response.items()]
        await send(
            {"type": "http.response.start", "status": response.status_code, "headers": headers}
        )
        await send({"type": "http.response.body", "body": response.content})
    else:
        await _observe(scope, receive, send)


async def _observe(scope: Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    request_id = f"req_{uuid.uuid4().hex}"
    started, status = time.perf_counter(), _CLIENT_LEFT

    async def send_with_id(message: asgi.Message) -> None:
        nonlocal status
        if message["type"] == "http.response.start":
            status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
        await send(message)

    # A kept-alive connection's next request starts from a copy of this context.
    structlog.contextvars.clear_contextvars()
    structlog.contextvars.bind_contextvars(request_id=request_id)
    try:
        with metrics.OPEN_REQUESTS.track_inprogress():
            await asgi.application(scope, receive, send_with_id)
    finally:
        seconds = time.perf_counter() - started
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "OTHER"
        route = _route(scope["path"])
        metrics.REQUESTS.labels(method, route, status).inc()
        metrics.REQUEST_SECONDS.labels(method, route).observe(seconds)
        logger.info("Request", method=method, route=route, status=status, ms=round(seconds * 1000))


def _route(path: str) -> str:
    """The URL's pattern. The path itself is the caller's text."""
    try:
        route = resolve(path).route
    except Resolver404:
        return _UNMATCHED
    return _UNMATCHED if route.startswith("^") else f"/{route}"  # only catch-alls are regexes


async def _healthz(_scope: Scope) -> HttpResponse:
    return JsonResponse({"status": "ok"})


async def _readyz(_scope: Scope) -> HttpResponse:
    checks = await health.readiness()
    ready = all(checks.values())
    body = {"status": "ok" if ready else "unavailable", "checks": checks}
    return JsonResponse(body, status=200 if ready else 503)


async def _metrics(scope: Scope) -> HttpResponse:
    if settings.METRICS_TOKEN:
        given = dict(scope["headers"]).get(b"authorization", b"")
        allowed = hmac.compare_digest(given, f"Bearer {settings.METRICS_TOKEN}".encode())
    else:
        allowed = settings.EMBEDDED  # which listens on loopback only
    if not allowed:
        return Unauthenticated("Send SYSVEC_METRICS_TOKEN as a bearer token.").response()
    return HttpResponse(await asyncio.to_thread(generate_latest), content_type=CONTENT_TYPE_LATEST)


_PROBES = {"/healthz": _healthz, "/readyz": _readyz, "/metrics": _metrics}
