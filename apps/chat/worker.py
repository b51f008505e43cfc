"""Calling an inference worker, as `gpu_worker.protocol.inference` lays down."""

import json
import logging
import random
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import aiohttp
from django.conf import settings
from structlog.contextvars import get_contextvars

from apps.common.errors import ServiceError, Unavailable
from gpu_worker.protocol.inference import CHAT_PATH, Frame, WorkerRequest

logger = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=600)
# Of connections, after each request: a load balancer can only spread new ones over its replicas.
_RETIRED_SHARE = 0.125

_connectors: list[aiohttp.BaseConnector] = []


class Refusal(ServiceError):
    """An error from the chat protocol, which chooses its own status."""

    def __init__(
        self, error: dict[str, str | None], status: int, headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(
            str(error["message"]), param=error["param"], code=error["code"], headers=headers
        )
        self.type, self.status = str(error["type"]), status


def unavailable() -> Unavailable:
    return Unavailable(
        "The model's server did not answer, or stopped before the end. Try again.",
        code="worker_unavailable",
        headers={"Retry-After": "1"},
    )


@asynccontextmanager
async def keeping_connections() -> AsyncIterator[None]:
    """Meanwhile, calls reuse idle connections. All must come from this event loop."""
    async with aiohttp.TCPConnector(limit=0) as connector:
        _connectors.append(connector)
        try:
            yield
        finally:
            _connectors.remove(connector)


@asynccontextmanager
async def call(url: str, request: WorkerRequest) -> AsyncIterator[aiohttp.ClientResponse]:
    """An accepted request's response. Leaving the block cancels whatever is left of it."""
    headers = {
        "Authorization": f"Bearer {settings.WORKER_TOKEN}",
        "Content-Type": "application/json",
        "X-Request-ID": get_contextvars().get("request_id", ""),
    }
    if random.random() < _RETIRED_SHARE:
        headers["Connection"] = "close"
    post = partial(
        aiohttp.request,
        "POST",
        url.rstrip("/") + CHAT_PATH,
        data=request.model_dump_json().encode(),
        headers=headers,
        timeout=_TIMEOUT,
        allow_redirects=False,
    )
    try:
        async with AsyncExitStack() as stack:
            response = None
            if _connectors:
                # A replica that is stopping may just have closed the kept connection.
                with suppress(aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                    response = await stack.enter_async_context(post(connector=_connectors[-1]))
            if response is None:
                response = await stack.enter_async_context(post())
            if response.status != 200:
                raise await _refusal(response)
            yield response
    except (aiohttp.ClientError, TimeoutError) as error:
        logger.error("The inference worker at %s failed: %s", url, type(error).__name__)
        raise unavailable() from None


async def frames(response: aiohttp.ClientResponse) -> AsyncGenerator[list[Frame], None]:
    """The frames that have arrived since the last step: a gateway that lags sends them as one."""
    unfinished = b""
    async for data in response.content.iter_any():
        *lines, unfinished = (unfinished + data).split(b"\n")
        if lines:
            yield [Frame.from_line(line.decode()) for line in lines]


async def _refusal(response: aiohttp.ClientResponse) -> ServiceError:
    if response.status == 401:
        logger.error("The inference worker at %s has another SYSVEC_WORKER_TOKEN", response.url)
        return unavailable()
    headers = {name: response.headers[name] for name in ["Retry-After"] if name in response.headers}
    try:
        return Refusal(json.loads(await response.read())["error"], response.status, headers)
    except (ValueError, LookupError, TypeError):  # a load balancer's own page
        logger.error("The inference worker at %s answered %d", response.url, response.status)
        return unavailable()
