"""The worker's HTTP interface, as `gpu_worker.protocol.inference` describes it."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import structlog
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from gpu_worker.protocol.chat import MAX_BODY_BYTES, ChatError
from gpu_worker.protocol.inference import CHAT_PATH, WorkerRequest
from gpu_worker.serving.service import ChatService

# The gateway writes out the defaults of a request that it has accepted.
_MAX_BYTES = 2 * MAX_BODY_BYTES


class _ChatEndpoint:
    """Plain ASGI, since Starlette notices a disconnect only once a response has begun."""

    def __init__(self, service: ChatService, token: str) -> None:
        self._service, self._authorization = service, f"Bearer {token}".encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        structlog.contextvars.bind_contextvars(request_id=http.headers.get("x-request-id"))
        try:
            request = await self._read(http)
        except ChatError as error:
            return await _refusal(error)(scope, receive, send)
        except ClientDisconnect:
            return None
        async with asyncio.TaskGroup() as group:
            responding = group.create_task(self._respond(request, scope, receive, send))
            # With the body read, the next message comes at a disconnect or the response's end.
            await receive()
            responding.cancel()
        return None

    async def _read(self, http: Request) -> WorkerRequest:
        given = http.headers.get("authorization", "").encode("latin-1")
        if not hmac.compare_digest(given, self._authorization):
            raise ChatError("The worker token is wrong.", status=401, code="invalid_worker_token")
        body = bytearray()
        async for piece in http.stream():
            body += piece
            if len(body) > _MAX_BYTES:
                raise ChatError("The request is too large.", status=413, code="request_too_large")
        try:
            return WorkerRequest.model_validate_json(body)
        except ValidationError as error:
            raise ChatError.from_validation(error) from None

    async def _respond(
        self, request: WorkerRequest, scope: Scope, receive: Receive, send: Send
    ) -> None:
        async with aclosing(self._service.answer(request)) as pieces:
            try:
                first = await anext(pieces)
            except ChatError as error:
                return await _refusal(error)(scope, receive, send)
            if not request.chat.stream:
                return await Response(first, media_type="application/json")(scope, receive, send)
            stream = StreamingResponse(_chain(first, pieces), media_type="text/plain")
            return await stream.stream_response(send)


async def _chain(first: str, rest: AsyncIterator[str]) -> AsyncIterator[str]:
    yield first
    async for piece in rest:
        yield piece


def _refusal(error: ChatError) -> Response:
    headers = {"Retry-After": "1"} if error.status == 503 else {}
    return JSONResponse(error.body(), error.status, headers)


def create_app(service: ChatService, token: str) -> Starlette:
    async def health(_: Request) -> Response:
        alive = service.engine.alive
        return JSONResponse({"status": "ok" if alive else "failed"}, 200 if alive else 503)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        service.engine.close()

    routes = [
        Route(CHAT_PATH, _ChatEndpoint(service, token), methods=["POST"]),
        Route("/healthz", health),
        Route("/readyz", health),
        Route("/metrics", metrics),
    ]
    return Starlette(routes=routes, lifespan=lifespan)
