"""A worker's frames as server-sent events."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack

import aiohttp
from django.http import StreamingHttpResponse

from apps.chat import worker
from apps.common.errors import Unavailable
from gpu_worker.protocol.inference import Frame

Settle = Callable[[int, int], Awaitable[None]]


class EventStream(StreamingHttpResponse):
    def __init__(self, events: AsyncGenerator[bytes, None], headers: dict[str, str]) -> None:
        unbuffered = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(events, content_type="text/event-stream", headers=headers | unbuffered)
        self._events = events

    def __aiter__(self) -> AsyncGenerator[bytes, None]:
        # On a disconnect Django closes what this returns. Its own wrapper would not pass that
        # on, and the worker would keep generating until the garbage collector ran.
        return self._events


async def relay(
    response: aiohttp.ClientResponse, call: AsyncExitStack, settle: Settle
) -> AsyncGenerator[bytes, None]:
    """Pass the answer on, then close `call` and give `settle` the tokens used, however it ends."""
    latest = Frame(prompt_tokens=0, completion_tokens=0, last=False, payload="")
    try:
        async with call:
            # Read to the very end, or the connection could not be used again.
            async for frames in worker.frames(response):
                latest = frames[-1]
                ending = _events(frame.payload for frame in frames)
                if not latest.last:
                    yield ending
    except Unavailable:
        pass  # the lack of a last frame tells of it
    finally:
        await settle(latest.prompt_tokens, latest.completion_tokens)
    if not latest.last:
        ending = _events([worker.unavailable().response().content.decode()])
    # Sent after settling, so that a caller who has seen the end finds it in limits and usage.
    yield ending


def _events(payloads: Iterable[str]) -> bytes:
    return "".join(f"data: {payload}\n\n" for payload in payloads).encode()
