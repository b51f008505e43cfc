"""Requests, retries, paging and event streams, for both clients."""

import json
import random
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, TypeVar

import anyio
import httpx2
from pydantic import ValidationError

from sysvec._objects import Data, given
from sysvec.errors import (
    APIConnectionError,
    ServerError,
    SysVecError,
    error_from,
    retry_after,
)

D = TypeVar("D", bound=Data)

PAGE_SIZE = 100
MAX_RETRY_SECONDS = 60
_CONNECT_SECONDS = 5
# After these the service has done nothing, so any request may be sent again.
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout)
_TURNED_AWAY = (429, 503)
# A proxy cannot reach a service on this machine, and would see the key and the prompt.
_NEVER_PROXIED = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")}


class Session(ABC):
    blocks: bool
    http: httpx2.Client | httpx2.AsyncClient

    def __init__(self, *, base_url: str, api_key: str, timeout: float, max_retries: int) -> None:
        self.max_retries = max_retries
        self.http = (httpx2.Client if self.blocks else httpx2.AsyncClient)(
            base_url=_service_url(base_url),
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
            mounts=_NEVER_PROXIED,
        )

    async def fetch(self, kind: type[D], method: str, path: str, **options: Any) -> D:
        return self.parse(kind, await self.json(method, path, **options))

    async def change(
        self, kind: type[D], method: str, path: str, body: Mapping[str, Any] | None = None
    ) -> D:
        return self.parse(kind, await self.write(method, path, body))

    async def write(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        if_match: str | None = None,
    ) -> Any:
        """Make a change. Its idempotency key lets it be sent again without being made twice."""
        headers = {"Idempotency-Key": idempotency_key or str(uuid.uuid4())}
        if if_match is not None:
            headers["If-Match"] = f'"{if_match}"'
        return await self.json(method, path, json=body, headers=headers)

    def parse(self, kind: type[D], fields: Mapping[str, Any]) -> D:
        try:
            return kind.model_validate(fields, context=self)
        except ValidationError as error:  # whose own text would quote the reply
            field = ".".join(map(str, error.errors()[0]["loc"]))
            message = f"The service's {kind.__name__} has an unexpected `{field}`. Upgrade sysvec."
            raise SysVecError(message) from None

    async def json(self, method: str, path: str, **options: Any) -> Any:
        response = await self.request(method, path, **options)
        try:
            return response.json()
        except ValueError:
            raise SysVecError(f"{response.url} did not answer in JSON. Is it SysVec?") from None

    async def pages(
        self, kind: type[D], path: str, cursor: str = "id", **filters: Any
    ) -> AsyncGenerator[D, None]:
        """Every item of a list, fetching each page when it is reached."""
        params = given(limit=PAGE_SIZE, **filters)
        while True:
            page = await self.json("GET", path, params=params)
            for fields in page["data"]:
                yield self.parse(kind, fields)
            if not page["has_more"]:
                return
            params["after"] = page["data"][-1][cursor]

    async def events(self, kind: type[D], path: str, body: object) -> AsyncGenerator[D, None]:
        """The server-sent events of a POST. Leaving early closes the connection."""
        response = await self.request("POST", path, json=body, stream=True)
        try:
            with self._connection_errors():
                async with aclosing(self._events(response)) as events:
                    async for event in events:
                        if event.data == "[DONE]":
                            return
                        if "error" in (fields := json.loads(event.data)):
                            raise ServerError(fields["error"], response)
                        yield self.parse(kind, fields)
        finally:
            await self._release(response)
        raise APIConnectionError("The stream ended before the answer did.")

    async def request(
        self, method: str, path: str, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        """A successful response, after as many retries as are safe."""
        try:
            request = self.http.build_request(method, path, **options)
        except ValueError as error:  # text that is not Unicode, or a number that is not finite
            raise SysVecError(f"The request cannot be encoded: {error}") from None
        repeatable = method == "GET" or "Idempotency-Key" in request.headers
        attempt = 0
        with self._connection_errors():
            while True:
                may_retry = attempt < self.max_retries
                delay = min(0.5 * 2**attempt, 8) * random.uniform(0.75, 1)
                try:
                    response = await self._send(request, stream)
                except httpx2.TransportError as error:
                    if not (may_retry and (repeatable or isinstance(error, _NOT_SENT))):
                        raise
                else:
                    if response.is_success:
                        return response
                    if not (may_retry and _is_worth_retrying(response, repeatable)):
                        raise error_from(response)
                    delay = max(delay, retry_after(response) or 0)
                await self.sleep(delay)
                attempt += 1

    @contextmanager
    def _connection_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx2.TransportError as error:
            reason = str(error) or type(error).__name__
            raise APIConnectionError(f"No answer from {self.http.base_url}: {reason}") from error

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...

    @abstractmethod
    async def _send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        """The body is left unread only if `stream` is set and the request succeeded."""

    @abstractmethod
    def _events(
        self, response: httpx2.Response
    ) -> AsyncGenerator[httpx2.ServerSentEvent, None]: ...

    @abstractmethod
    async def _release(self, response: httpx2.Response) -> None: ...


def _service_url(text: str) -> httpx2.URL:
    """OpenAI's clients take the address with /v1 at its end, so both forms are accepted."""
    try:
        url = httpx2.URL(text.strip().rstrip("/").removesuffix("/v1"))
    except httpx2.InvalidURL as error:
        raise SysVecError(f"The base URL {text!r} is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise SysVecError(f"The base URL {text!r} must start with http:// or https://.")
    return url


def _is_worth_retrying(response: httpx2.Response, repeatable: bool) -> bool:
    if response.headers.get("x-should-retry") == "false":
        return False
    if (retry_after(response) or 0) > MAX_RETRY_SECONDS:
        return False
    status = response.status_code
    return status in _TURNED_AWAY or (repeatable and (status == 408 or status >= 500))


class BlockingSession(Session):
    blocks = True
    http: httpx2.Client

    async def close(self) -> None:
        self.http.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        response = self.http.send(request, stream=stream)
        if not response.is_success:
            response.read()
        return response

    async def _events(
        self, response: httpx2.Response
    ) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
        for event in httpx2.EventSource(response):
            yield event

    async def _release(self, response: httpx2.Response) -> None:
        response.close()


class AsyncSession(Session):
    blocks = False
    http: httpx2.AsyncClient

    async def close(self) -> None:
        await self.http.aclose()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def _send(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        response = await self.http.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
        return response

    async def _events(
        self, response: httpx2.Response
    ) -> AsyncGenerator[httpx2.ServerSentEvent, None]:
        async for event in httpx2.EventSource(response):
            yield event

    async def _release(self, response: httpx2.Response) -> None:
        await response.aclose()
