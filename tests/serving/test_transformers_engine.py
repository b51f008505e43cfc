"""The transformers engine's own parts, run in this process."""

import asyncio
import json
from collections import Counter
from contextlib import closing

import pytest
import torch

from gpu_worker.model.loading import load_model
from gpu_worker.protocol.chat import ChatError
from gpu_worker.protocol.inference import Frame, WorkerRequest
from gpu_worker.serving.engine import ARCHITECTURES, Generation, start_engine
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.service import ChatService
from gpu_worker.serving.transformers_engine.runner import Runner
from gpu_worker.serving.transformers_engine.sampling import sample
from gpu_worker.serving.transformers_engine.scheduler import Answer
from tests.serving.support import Reference, random_steering, user
from tests.support.tiny_model import build_tiny_model


@pytest.fixture
def service(model, store):
    options = WorkerOptions(model, dtype="float32", cache_gib=0.01)
    with closing(start_engine(options)) as engine:
        yield ChatService(engine, store, options)


def request(model, text="Hello", tenant="acme", artifact=None, **fields):
    chat = {"model": "bot", "messages": user(text), "temperature": 0, "max_tokens": 4, **fields}
    return WorkerRequest(chat=chat, base_model=model, tenant=tenant, artifact=artifact)


async def body(service, request):
    return "".join([piece async for piece in service.answer(request)])


def spy_on_steps(monkeypatch, before_step):
    run = Runner.run
    monkeypatch.setattr(Runner, "run", lambda self, step: (before_step(step), run(self, step))[1])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_answers_that_outgrow_the_cache_match_the_library(architecture, tmp_path):
    model = build_tiny_model(tmp_path, architecture)
    reference = Reference(load_model(model, torch.float32, attention="eager"))
    steerings = [None, random_steering(1), random_steering(2)]
    cases = [(list(range(10, 13 + 7 * i)), i % 3) for i in range(6)]

    async def answer(engine, prompt, slot):
        steps = engine.generate(Generation(prompt, slot, str(slot), max_tokens=20))
        return [token async for tokens in steps for token in tokens]

    async def answers(engine):
        for slot in (1, 2):
            await engine.load(slot, steerings[slot])
        return await asyncio.gather(*(answer(engine, *case) for case in cases))

    # The cache has room for 64 tokens, so answers keep giving way to each other.
    options = WorkerOptions(model, dtype="float32", context_length=64, cache_gib=0)
    with closing(start_engine(options)) as engine:
        written = asyncio.run(answers(engine))
    assert written == [reference.tokens(prompt, steerings[slot], 20) for prompt, slot in cases]


def test_a_prefix_is_reused_only_by_the_same_tenant_and_artifact(
    service, model, reference, monkeypatch
):
    computed = []
    spy_on_steps(monkeypatch, lambda step: computed.append(sum(step.counts.values())))
    first, second = (reference.save(random_steering(seed)) for seed in (1, 2))

    async def reuses(**owner):
        await body(service, request(model, "7" * 100, max_tokens=1, **owner))
        return computed[-1] < 100

    async def check():
        for owner in [{}, {"tenant": "other"}, {"artifact": first}, {"artifact": second}]:
            assert [await reuses(**owner), await reuses(**owner)] == [False, True]
        assert not await reuses(tenant="other", artifact=first)

    asyncio.run(check())


@pytest.mark.parametrize(("fault", "survives"), [(torch.OutOfMemoryError, True), (OSError, False)])
def test_a_failed_step_is_an_error_not_a_short_answer(service, model, monkeypatch, fault, survives):
    def fail_after_two_tokens(step):
        if any(answer.written == 2 for answer in step.counts):
            raise fault("quoting the conversation")

    spy_on_steps(monkeypatch, fail_after_two_tokens)

    async def check():
        try:
            lines = (await body(service, request(model, stream=True))).splitlines()
        except ChatError as before_the_first_piece:
            error = before_the_first_piece.body()["error"]
        else:
            last = Frame.from_line(lines[-1])
            assert last.last
            error = json.loads(last.payload)["error"]
        assert error["code"] == "engine_failed"
        assert "quoting" not in error["message"]
        with pytest.raises(ChatError, match="failed"):
            await body(service, request(model))

    asyncio.run(check())
    assert service.engine.alive == survives


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [
        (1, 1, [0.1, 0.4, 0.2, 0.3]),
        (1, 0.65, [0, 4 / 7, 0, 3 / 7]),
        (0.5, 0.9, [0, 16 / 29, 4 / 29, 9 / 29]),
    ],
)
def test_sampling_follows_the_nucleus(temperature, top_p, expected):
    draws = 4000
    answers = [Answer(Generation([], 0, "", 1, temperature, top_p, seed=i)) for i in range(draws)]
    counts = Counter(sample(torch.tensor([0.1, 0.4, 0.2, 0.3]).log().repeat(draws, 1), answers))
    assert counts.keys() == {token for token, share in enumerate(expected) if share}
    assert [counts[token] / draws for token in range(4)] == pytest.approx(expected, abs=0.025)


def test_a_row_that_is_not_finite_fails_alone():
    answers = [Answer(Generation([], 0, "", 1, temperature=1)) for _ in range(2)]
    assert sample(torch.tensor([[0, torch.nan], [-1e9, 0]]), answers) == [None, 1]
