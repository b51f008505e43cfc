"""What the gateway adds to the first token, and the database connections that open streams hold.

It runs the production processes on a tiny model, so that the model's own time hides nothing.
Needs PostgreSQL, Valkey or Redis, and SeaweedFS on the PATH.
"""

import asyncio
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import typer

from benchmarks.tables import heading, row
from gpu_worker.protocol.inference import CHAT_PATH
from tests.support.servers import HOST, S3, Broker, Postgres
from tests.support.service import Production

WARM_UP_REQUESTS = 20
LONG_ANSWER_TOKENS = 2000
USER = {"role": "user", "content": "When do you open?"}
SYSTEM = {"role": "system", "content": "The customer is Ada, who has ordered twice before."}


@dataclass(frozen=True)
class Route:
    """A way to the same vector: through the gateway, or as the gateway itself asks the worker."""

    url: str
    token: str
    worker_fields: dict[str, Any] | None = None

    async def open(
        self, http: aiohttp.ClientSession, messages: list[dict[str, str]], max_tokens: int
    ) -> aiohttp.ClientResponse:
        """A stream whose first token has arrived."""
        chat = {"model": "bakery", "messages": messages, "stream": True}
        chat |= {"temperature": 0, "max_tokens": max_tokens}
        body = {"chat": chat, **self.worker_fields} if self.worker_fields else chat
        headers = {"Authorization": f"Bearer {self.token}"}
        response = await http.post(self.url, json=body, headers=headers)
        if not response.ok:
            raise RuntimeError(f"{self.url} answered {response.status}: {await response.text()}")
        await response.content.readline()
        return response


class WideBatch(Production):
    """The worker answers every stream at once, so that none is merely queued."""

    streams = 0

    def spawn(self, name: str, *arguments: object, **options: Any) -> Any:
        wide = ("--max-batch", self.streams, "--bank-slots", self.streams)
        flags = wide if name == "inference" else ()
        return super().spawn(name, *arguments, *flags, **options)


async def first_tokens(
    routes: list[Route], messages: list[dict[str, str]], count: int
) -> list[Any]:
    """Each route's percentiles in milliseconds. They take turns, so that noise hits all alike."""
    times: list[list[float]] = [[] for _ in routes]
    async with aiohttp.ClientSession() as http:
        for _ in range(WARM_UP_REQUESTS + count):
            for route, taken in zip(routes, times, strict=True):
                started = time.perf_counter()
                async with await route.open(http, messages, max_tokens=4) as response:
                    taken.append(1000 * (time.perf_counter() - started))
                    await response.read()
                await asyncio.sleep(0.005)  # for the previous request's clean-up
    return [statistics.quantiles(taken[WARM_UP_REQUESTS:], n=100) for taken in times]


async def hold_streams(service: Production, route: Route, count: int) -> tuple[int, int, int]:
    """The streams open at once, the most connections meanwhile, and those then in a query."""

    def connections() -> list[tuple[str]]:
        return service.sql(
            "SELECT state FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            " AND backend_type = 'client backend'"
        )

    async def read(response: aiohttp.ClientResponse) -> None:
        async with response:
            async for _ in response.content.iter_any():
                pass

    async def start() -> asyncio.Task[None]:
        return asyncio.create_task(read(await route.open(http, [USER], LONG_ANSWER_TOKENS)))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        opening, most = asyncio.gather(*(start() for _ in range(count))), 0
        while not opening.done():
            most = max(most, len(await asyncio.to_thread(connections)))
            await asyncio.sleep(0.1)
        readers = await opening
        states = await asyncio.to_thread(connections)
        still_open = sum(not reader.done() for reader in readers)
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
    return still_open, max(most, len(states)), sum(state != "idle" for (state,) in states)


def prepare(service: Production) -> tuple[Route, Route]:
    (owner,) = service.tenants("benchmark")
    number = owner.release("bakery", owner.submit("bakery"))
    version = owner.call("GET", f"/v1/vectors/bakery/versions/{number}")
    for idle in ("training-0", "scheduler"):
        service.stop(idle)
    fields = {
        "base_model": {"id": version["base_model"], "revision": version["base_model_revision"]},
        "tenant": "direct",
        "artifact": version["artifact_digest"],
    }
    worker_url = f"http://{HOST}:{service.inference_port}{CHAT_PATH}"
    return (
        Route(worker_url, service.environment["SYSVEC_WORKER_TOKEN"], fields),
        Route(f"{service.url}/v1/chat/completions", owner.key),
    )


def measure(service: Production, requests: int, streams: int) -> None:
    direct, gateway = prepare(service)
    heading("First token, ms", "Worker alone", "Through the gateway", "Added", "Added at p95")
    for name, messages in [("A user message", [USER]), ("With a system message", [SYSTEM, USER])]:
        alone, through = asyncio.run(first_tokens([direct, gateway], messages, requests))
        figures = (alone[49], through[49], through[49] - alone[49], through[94] - alone[94])
        row(name, *(f"{figure:.1f}" for figure in figures))
    heading("Streams open at once", "Most PostgreSQL connections", "Of them busy, with all open")
    row(*asyncio.run(hold_streams(service, gateway, streams)))


def main(requests: int = 300, streams: int = 500) -> None:
    from tests.support.tiny_model import build_tiny_model

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Broker() as broker,
        S3() as s3,
    ):
        model = build_tiny_model(Path(folder) / "model").id
        servers = {"postgres": postgres, "broker": broker, "s3": s3}
        service = WideBatch(folder, model, **servers, environment={"OMP_NUM_THREADS": "1"})
        service.streams = streams
        with service:
            measure(service, requests, streams)


if __name__ == "__main__":
    typer.run(main)
