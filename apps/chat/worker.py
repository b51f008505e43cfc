"""Calling an inference worker, as `gpu_worker.protocol.inference` lays down."""

import json
import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from django.conf import settings
from structlog.contextvars import get_contextvars

from apps.common.errors import ServiceError, Unavailable
from gpu_worker.protocol.inference import CHAT_PATH, Frame, WorkerRequest

logger = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=600)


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
async def call(url: str, request: WorkerRequest) -> AsyncIterator[aiohttp.ClientResponse]:
    """An accepted request's response. Leaving the block cancels whatever is left of it."""
    try:
        # A connection for each request lets any load balancer spread them over the replicas,
        # and never meets one that the worker has closed meanwhile.
        async with aiohttp.request(
            "POST",
            url.rstrip("/") + CHAT_PATH,
            data=request.model_dump_json().encode(),
            headers={
                "Authorization": f"Bearer {settings.WORKER_TOKEN}",
                "Content-Type": "application/json",
                "X-Request-ID": get_contextvars().get("request_id", ""),
            },
            timeout=_TIMEOUT,
            allow_redirects=False,
        ) as response:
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
