"""The web process's ASGI application."""

import os
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from django.core.asgi import get_asgi_application
from django.core.signals import request_started
from django.db import close_old_connections, reset_queries

from apps.common.errors import TooLarge
from gpu_worker.protocol.chat import MAX_BODY_BYTES

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "sysvec_platform.settings")
_django = get_asgi_application()
# Each request starts with connections of its own, so these would only cost it a trip to a thread.
for _receiver in (reset_queries, close_old_connections):
    request_started.disconnect(_receiver)

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


async def application(scope: dict[str, Any], receive: Receive, send: Send) -> None:
    """Django, behind a limit on the body: it would read any size before running a view."""
    refusal = TooLarge(f"The request is larger than {MAX_BODY_BYTES} bytes.")
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            raise refusal
        return message

    try:
        if int(dict(scope.get("headers", ())).get(b"content-length", 0)) > MAX_BODY_BYTES:
            raise refusal
        await _django(scope, receive_within_limit, send)  # type: ignore[arg-type]
    except TooLarge:
        headers = [(b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": refusal.status, "headers": headers})
        await send({"type": "http.response.body", "body": refusal.response().content})
