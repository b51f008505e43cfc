"""Answering one chat request: admit it, render it, hold its artifact, run its choices."""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace

import structlog

from gpu_worker.protocol.chat import ChatError, ChatRequest
from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.protocol.inference import WorkerRequest
from gpu_worker.serving import metrics
from gpu_worker.serving.bank import UNSTEERED
from gpu_worker.serving.engine import Engine, EngineFailure, Generation, OutputFormat
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.prompts import PromptBuilder
from gpu_worker.serving.reply import Choice, Reply
from gpu_worker.serving.slots import SlotTable
from gpu_worker.store import ArtifactStore, StoreUnavailable

# Below this, dividing by the temperature can overflow, and sampling is greedy anyway.
_GREEDY_BELOW = 0.01

log = structlog.get_logger(__name__)


class ChatService:
    def __init__(self, engine: Engine, store: ArtifactStore, options: WorkerOptions) -> None:
        self.engine = engine
        self._model = options.model
        self._prompts = PromptBuilder(engine)
        self.slots = SlotTable(engine, store, options)
        self._capacity = options.max_batch + options.max_queue
        self._open_answers = 0

    async def answer(self, request: WorkerRequest) -> AsyncGenerator[str, None]:
        """The reply's body, piece by piece. Raises a ChatError only before the first piece."""
        reply, outcome, started = None, "cancelled", False
        try:
            with self._admitted(request):
                arrived = time.perf_counter()
                prompt, forms = await asyncio.to_thread(self._prepare, request)
                generation = _generation(request, prompt, self.engine.context_length)
                choices = [
                    Choice(index, self.engine, request.chat, form, generation.max_tokens)
                    for index, form in enumerate(forms)
                ]
                reply = Reply(request.chat, len(prompt), choices)
                first = True
                async with aclosing(self._progress(request, generation, choices)) as progress:
                    async for _ in progress:
                        if first:
                            metrics.FIRST_TOKEN_SECONDS.observe(time.perf_counter() - arrived)
                            first = False
                        if request.chat.stream and (frames := reply.new_frames()):
                            started = True
                            yield frames
            ending = reply.closing_frames() if request.chat.stream else reply.whole()
            outcome = "completed"
            yield ending
        except Exception as error:
            failure = _explain(error)
            outcome = failure.code or "invalid_request"
            if reply is None or not started:
                raise failure from None
            yield reply.error_frame(failure)
        finally:
            metrics.REQUESTS.labels(outcome).inc()
            if reply is not None:
                metrics.TOKENS.labels("prompt").inc(reply.prompt_tokens)
                metrics.TOKENS.labels("completion").inc(reply.completion_tokens)

    @contextmanager
    def _admitted(self, request: WorkerRequest) -> Iterator[None]:
        if request.base_model != self._model:
            log.error("wrong_model", asked=str(request.base_model), serving=str(self._model))
            message = "The inference worker serves another model or revision."
            raise ChatError(message, status=500, code="wrong_model")
        if self._open_answers >= self._capacity:
            raise ChatError("The model is busy. Try again shortly.", status=503, code="overloaded")
        self._count(request.chat.n)
        try:
            yield
        finally:
            self._count(-request.chat.n)

    def _count(self, change: int) -> None:
        self._open_answers += change
        metrics.OPEN_ANSWERS.inc(change)

    def _prepare(self, request: WorkerRequest) -> tuple[list[int], list[OutputFormat]]:
        prompt = self._prompts.build(request.chat, steered=request.artifact is not None)
        return prompt, [self.engine.output_format(request.chat) for _ in range(request.chat.n)]

    async def _progress(
        self, request: WorkerRequest, generation: Generation, choices: list[Choice]
    ) -> AsyncGenerator[None, None]:
        """Yields whenever the choices have grown.

        They are written by a task of their own, so that a slow reader holds no slot.
        """
        grown = asyncio.Event()
        writer = asyncio.create_task(self._write_all(request, generation, choices, grown.set))
        writer.add_done_callback(lambda _: grown.set())
        try:
            finished = False
            while not finished:
                await grown.wait()
                grown.clear()
                if finished := writer.done():
                    writer.result()
                yield
        finally:
            writer.cancel()

    async def _write_all(
        self,
        request: WorkerRequest,
        generation: Generation,
        choices: list[Choice],
        notify: Callable[[], None],
    ) -> None:
        async with self.slots.hold(request.artifact) as slot, asyncio.TaskGroup() as group:
            for choice in choices:
                seed = _seed(request.chat, choice.index)
                own = replace(generation, slot=slot, seed=seed, grammar=choice.form.grammar)
                group.create_task(self._write(own, choice, notify))

    async def _write(
        self, generation: Generation, choice: Choice, notify: Callable[[], None]
    ) -> None:
        async with aclosing(self.engine.generate(generation)) as steps:
            async for tokens in steps:
                choice.add(tokens)
                notify()
                if choice.finish_reason:
                    return
        raise EngineFailure("The engine ended an answer early.")


def _generation(request: WorkerRequest, prompt: list[int], context_length: int) -> Generation:
    chat = request.chat
    greedy = chat.temperature < _GREEDY_BELOW or chat.top_p < 1e-6
    return Generation(
        prompt=prompt,
        slot=UNSTEERED,
        cache_salt=hashlib.sha256(f"{request.artifact} {request.tenant}".encode()).hexdigest(),
        max_tokens=chat.token_limit or context_length - len(prompt),
        temperature=0.0 if greedy else chat.temperature,
        top_p=1.0 if greedy else chat.top_p,
        frequency_penalty=chat.frequency_penalty,
        presence_penalty=chat.presence_penalty,
    )


def _seed(chat: ChatRequest, index: int) -> int | None:
    """A seed for each choice, in the range that every engine takes (vLLM reads -1 as none)."""
    if chat.seed is None:
        return None
    return int.from_bytes(hashlib.sha256(f"{chat.seed} {index}".encode()).digest()[:7])


def _explain(error: BaseException) -> ChatError:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ChatError):
        return error
    if isinstance(error, ArtifactError):
        log.error("artifact_unusable", reason=str(error))
        return ChatError(str(error), status=500, code="artifact_unusable")
    if isinstance(error, StoreUnavailable):
        log.error("store_unavailable", reason=str(error))
        message = "The vector cannot be loaded just now. Try again shortly."
        return ChatError(message, status=503, code="store_unavailable")
    log.error("answer_failed", exc_info=error)
    return ChatError("The model failed while answering.", status=500, code="engine_failed")
