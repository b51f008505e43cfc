"""The gateway's connections to inference workers."""

import asyncio
import random

import pytest

from apps.chat import worker
from gpu_worker.protocol.chat import ChatRequest
from gpu_worker.protocol.inference import WorkerRequest
from gpu_worker.protocol.models import ModelRef
from tests.chat.scripted_worker import ScriptedWorker
from tests.chat.support import body

REQUEST = WorkerRequest(
    chat=ChatRequest.model_validate(body(stream=True)),
    base_model=ModelRef(id="model", revision="1"),
    tenant="acme",
    artifact=None,
)


@pytest.fixture
def replica(monkeypatch):
    monkeypatch.setattr(worker, "random", random.Random(0))
    with ScriptedWorker() as scripted:
        scripted.keeps_alive = True
        yield scripted


def finished_streams(replica, count, before=lambda number: None):
    async def one(number):
        before(number)
        async with worker.call(replica.url, REQUEST) as response:
            return [frames async for frames in worker.frames(response)][-1][-1].last

    async def all_in_turn():
        async with worker.keeping_connections():
            return sum([await one(number) for number in range(count)])

    return asyncio.run(all_in_turn())


def test_connections_are_reused_but_not_for_ever(replica):
    assert finished_streams(replica, 40) == 40
    assert 1 < len(set(replica.peers)) < 20


def test_a_kept_connection_that_the_replica_closes_costs_no_request(replica):
    assert finished_streams(replica, 2, lambda n: setattr(replica, "drops_next", n == 1)) == 2
    first, dropped, retried = replica.peers
    assert first == dropped != retried
