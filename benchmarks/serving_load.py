"""The traffic that `benchmarks.serving` sends, and the ways of answering it that it compares."""

import asyncio
import itertools
import random
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

import torch

from gpu_worker.model.rendering import ChatFormat, system, user
from gpu_worker.protocol.chat import ChatRequest
from gpu_worker.protocol.inference import WorkerRequest
from gpu_worker.protocol.models import ModelRef
from gpu_worker.serving.bank import UNSTEERED
from gpu_worker.serving.engine import Engine, Generation
from gpu_worker.serving.service import ChatService

# Given an application's number and how many tokens to write, prepares a stream.
Ask = Callable[[int, int], AsyncIterator[Any]]
Generate = Callable[[list[int], int], AsyncIterator[Any]]

# Four letters each, as the tokenizer of a random model knows no other words.
_VOCABULARY = """able back bike book call card cash city cost date days deal door fast form free
give good help home hour item keep kind late list mail name note open park plan rate room rule sale
seat send ship shop sign size team tell time town user wait week work year"""
_orders = itertools.count(100_000)


def question() -> str:
    """Each differs from its first words on, so that no cache knows it."""
    return f"Order {_random_words(next(_orders), 3)} has not come yet. What can I do about it?"


def text_prompt(chat: ChatFormat, app: int, tokens: int) -> str:
    return chat.decode(chat.encode(_random_words(app + tokens, tokens))[:tokens])


def _random_words(seed: int, count: int) -> str:
    return " ".join(random.Random(seed).choices(_VOCABULARY.split(), k=count))


def with_text(chat: ChatFormat, generate: Generate, apps: int, prompt_tokens: int) -> Ask:
    """A baseline, spared the rendering, since that happens before its clock starts."""
    prompts = [
        text_prompt(chat, app, prompt_tokens) if prompt_tokens else "" for app in range(apps)
    ]

    def ask(app: int, new_tokens: int) -> AsyncIterator[Any]:
        messages = [system(prompts[app]), user(question())]
        return generate(chat.render(messages, steered=False), new_tokens)

    return ask


def with_vectors(service: ChatService, model: ModelRef, digests: list[str]) -> Ask:
    """All that the worker does but HTTP: rendering, slots, steering, text and JSON frames."""

    def ask(app: int, new_tokens: int) -> AsyncIterator[Any]:
        fields = {"temperature": 0, "max_tokens": new_tokens, "stream": True}
        chat = ChatRequest.model_validate({"model": "m", "messages": [user(question())], **fields})
        request = WorkerRequest(chat=chat, base_model=model, tenant=str(app), artifact=digests[app])
        return _checked(service.answer(request), new_tokens)

    return ask


def with_slots(service: ChatService, digests: list[str]) -> Ask:
    """Steering alone: tokens in and tokens out, as the baselines are measured."""
    engine = service.engine

    async def steered(prompt: list[int], digest: str, count: int) -> AsyncIterator[Any]:
        async with service.slots.hold(digest) as slot:
            async for tokens in engine.generate(Generation(prompt, slot, digest, count)):
                yield tokens

    def ask(app: int, new_tokens: int) -> AsyncIterator[Any]:
        prompt = engine.chat.render([user(question())], steered=True)
        return steered(prompt, digests[app], new_tokens)

    return ask


async def _checked(pieces: AsyncIterator[str], new_tokens: int) -> AsyncIterator[str]:
    async for piece in pieces:
        yield piece
    if not piece.endswith(f" {new_tokens} 1 [DONE]\n"):
        raise RuntimeError(f"An answer ended early: {piece}")


def unsteered(engine: Engine) -> Generate:
    return lambda prompt, count: engine.generate(Generation(prompt, UNSTEERED, "", count))


def stock_vllm(llm: Any) -> Generate:
    from vllm import SamplingParams
    from vllm.inputs import tokens_input
    from vllm.sampling_params import RequestOutputKind

    def generate(prompt: list[int], count: int) -> AsyncIterator[Any]:
        parameters = SamplingParams(
            temperature=0,
            max_tokens=count,
            ignore_eos=True,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        return llm.generate(tokens_input(prompt), parameters, str(next(_orders)))

    return generate


@dataclass(frozen=True)
class Load:
    requests: int
    apps: int
    new_tokens: int

    def __str__(self) -> str:
        return f"{self.requests} requests, {self.apps} applications, {self.new_tokens} new tokens"

    async def tokens_per_second(self, ask: Ask) -> float:
        streams = [ask(number % self.apps, self.new_tokens) for number in range(self.requests)]
        start = time.perf_counter()
        await asyncio.gather(*map(_drain, streams))
        return self.requests * self.new_tokens / (time.perf_counter() - start)

    async def first_token_seconds(self, ask: Ask) -> list[float]:
        """For each application in turn, on an otherwise idle engine."""
        return [await _drain(ask(app, 1)) for app in range(self.apps)]

    def library_tokens_per_second(self, network: Any, chat: ChatFormat) -> float:
        """transformers' own continuous batching, with no prompt."""
        from transformers import ContinuousBatchingConfig, GenerationConfig

        prompts = [chat.render([user(question())], steered=True) for _ in range(self.requests)]
        settings = GenerationConfig(max_new_tokens=self.new_tokens, eos_token_id=-1)
        batching = ContinuousBatchingConfig(num_blocks=4 * self.requests, max_batch_tokens=512)
        with torch.no_grad():
            results = network.generate_batch(prompts, settings, batching).values()
        seconds = max(r.lifespan[1] for r in results) - min(r.created_time for r in results)
        return sum(len(result.generated_tokens) for result in results) / seconds


async def _drain(stream: AsyncIterator[Any]) -> float:
    start = time.perf_counter()
    async for _ in stream:
        pass
    return time.perf_counter() - start
