"""Sends due deliveries. The database is the queue, so no delivery waits behind a training job."""

import asyncio
import logging
import ssl
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import httpx
from asgiref.sync import sync_to_async
from django.db import Error, connections
from django.utils import timezone
from standardwebhooks import Webhook

from apps.webhooks import deliveries
from apps.webhooks.addresses import RefusedTarget, parse_target, resolve
from apps.webhooks.models import Delivery

MAX_IN_FLIGHT = 64
POLL_SECONDS = 0.5
DEADLINE_SECONDS = 15.0
_CONNECT_SECONDS = 5.0
_TIDY_SECONDS = 3600

T = TypeVar("T")

logger = logging.getLogger(__name__)


def run(stop: threading.Event) -> None:
    """Deliver until `stop` is set. Any number of processes may run this at once."""
    asyncio.run(_run(stop))


async def _run(stop: threading.Event) -> None:
    # A slow DNS answer holds a thread, so there is one for each delivery.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(MAX_IN_FLIGHT))
    tls = httpx.create_ssl_context()
    # One delivery at a time for each endpoint, so that a slow one delays only itself.
    busy: dict[str, asyncio.Task[None]] = {}
    tidy_at = 0.0
    while not stop.is_set():
        if time.monotonic() >= tidy_at:
            tidy_at = time.monotonic() + _TIDY_SECONDS
            await _query(deliveries.forget_old)
        busy = {endpoint: task for endpoint, task in busy.items() if not task.done()}
        if len(busy) < MAX_IN_FLIGHT and (
            delivery := await _query(deliveries.claim, except_endpoints=list(busy))
        ):
            busy[delivery.endpoint_id] = asyncio.create_task(_deliver(delivery, tls))
        elif busy:
            await asyncio.wait(busy.values(), timeout=POLL_SECONDS, return_when="FIRST_COMPLETED")
        else:
            await asyncio.sleep(POLL_SECONDS)
    # Deliveries still in flight are cancelled, and fall due again when their claims run out.
    await sync_to_async(connections.close_all)()


@sync_to_async
def _query(function: Callable[..., T], **arguments: object) -> T | None:
    """None if the database fails, since the sender must outlive a restart of it."""
    try:
        return function(**arguments)
    except Error as error:
        logger.warning("Webhooks cannot use the database: %s", type(error).__name__)
        connections.close_all()
        return None


async def _deliver(delivery: Delivery, tls: ssl.SSLContext) -> None:
    started = time.monotonic()
    status, error = None, ""
    try:
        # httpx's timeouts are for each read, which a receiver could stretch without end.
        async with asyncio.timeout(DEADLINE_SECONDS):
            status = await _post(delivery, tls)
    except RefusedTarget as refusal:
        error = str(refusal)
    except (TimeoutError, httpx.TimeoutException):
        error = "The receiver did not answer in time."
    except httpx.ConnectError:
        error = "The connection or its TLS handshake failed."
    except (httpx.HTTPError, OSError):
        error = "The receiver closed the connection or did not speak HTTP."
    await _query(
        deliveries.record_attempt,
        delivery_id=delivery.id,
        status=status,
        error=error,
        seconds=time.monotonic() - started,
    )


async def _post(delivery: Delivery, tls: ssl.SSLContext) -> int:
    """The answer's status. Its body is never read, and a redirect is never followed."""
    target = parse_target(delivery.endpoint.url)
    *others, last = await asyncio.to_thread(resolve, target)
    now = timezone.now()
    headers = {
        "host": target.netloc.decode("ascii"),
        "content-type": "application/json",
        "user-agent": "SysVec-Webhooks",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(delivery.endpoint.secret).sign(
            delivery.id, now, delivery.payload
        ),
    }

    async def post_to(address: object) -> int:
        request = httpx.Request(
            "POST",
            target.copy_with(host=str(address)),
            headers=headers,
            content=delivery.payload,
            extensions={
                "sni_hostname": target.raw_host.decode("ascii"),
                "timeout": {"connect": _CONNECT_SECONDS},
            },
        )
        # A bare transport knows no proxies, cookies or redirects, and is shared with no other host.
        async with httpx.AsyncHTTPTransport(verify=tls) as transport:
            return (await transport.handle_async_request(request)).status_code

    for address in others:
        try:
            return await post_to(address)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            continue
    return await post_to(last)
