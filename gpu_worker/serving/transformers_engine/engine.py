"""The engine's thread, and the commands by which the event loop drives it."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import Future
from functools import partial

import structlog
import torch

from gpu_worker.model.loading import load_model
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.chat import ChatRequest, unsupported
from gpu_worker.serving.engine import (
    EngineFailure,
    Generation,
    OutputFormat,
    refuse_tools,
    served_context_length,
)
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.transformers_engine.attention import ATTENTION
from gpu_worker.serving.transformers_engine.runner import Runner
from gpu_worker.serving.transformers_engine.scheduler import Answer, Scheduler

log = structlog.get_logger(__name__)


class TransformersEngine:
    def __init__(self, options: WorkerOptions) -> None:
        dtype = getattr(torch, options.dtype) if options.dtype else None
        model = load_model(options.model, dtype, attention=ATTENTION)
        self.chat, self.stop_tokens = model.chat, model.stop_tokens
        self.context_length = served_context_length(options)
        self._runner = Runner(model, options, self.context_length)
        blocks = self._runner.cache.shape[1]
        self._scheduler = Scheduler(blocks, options.max_batch, self._runner.step_tokens)
        # Only the engine's thread touches the scheduler and the bank, between two steps.
        self._commands: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._readers: dict[Answer, asyncio.Queue[int | None]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._failed = self._closed = False
        self._thread = threading.Thread(target=self._work, name="engine", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive() and not self._failed

    def output_format(self, request: ChatRequest) -> OutputFormat:
        reason = "this model's engine does not offer it"
        refuse_tools(request, reason)
        if request.response_format.type != "text":
            raise unsupported("response_format", reason)
        return OutputFormat()

    async def load(self, slot: int, steering: Steering) -> None:
        written: Future[None] = Future()
        self._commands.put(partial(self._write, slot, steering, written))
        await asyncio.wrap_future(written)

    async def generate(self, generation: Generation) -> AsyncGenerator[Sequence[int], None]:
        self._loop = asyncio.get_running_loop()
        answer = Answer(generation)
        reader = self._readers[answer] = asyncio.Queue()
        self._commands.put(partial(self._scheduler.add, answer))
        try:
            for _ in range(generation.max_tokens):
                if (token := await reader.get()) is None:
                    raise EngineFailure
                yield (token,)
                if token in self.stop_tokens:
                    return
        finally:
            del self._readers[answer]
            self._commands.put(partial(self._scheduler.remove, answer))

    def close(self) -> None:
        self._commands.put(partial(setattr, self, "_closed", True))
        self._thread.join()

    @torch.inference_mode()
    def _work(self) -> None:
        while not self._closed:
            if self._scheduler.idle or not self._commands.empty():
                self._commands.get()()
            else:
                self._step()

    def _write(self, slot: int, steering: Steering, written: Future[None]) -> None:
        if written.set_running_or_notify_cancel():
            try:
                self._runner.bank.write(slot, steering)
                written.set_result(None)
            except RuntimeError as error:
                written.set_exception(error)

    def _step(self) -> None:
        step = self._scheduler.schedule()
        try:
            tokens = self._runner.run(step)
            self._scheduler.record(step)
        except Exception as error:
            log.exception("step_failed")
            # After anything but a lack of memory, the device may be in any state.
            self._failed |= not isinstance(error, torch.OutOfMemoryError)
            tokens = dict.fromkeys(step.counts)
        for answer, token in tokens.items():
            if token is not None:
                answer.append(token)
            at_limit = answer.written == answer.generation.max_tokens
            if token is None or token in self.stop_tokens or at_limit:
                self._scheduler.remove(answer)
        assert self._loop is not None
        self._loop.call_soon_threadsafe(self._deliver, tokens)

    def _deliver(self, tokens: dict[Answer, int | None]) -> None:
        for answer, token in tokens.items():
            if answer in self._readers:
                self._readers[answer].put_nowait(token)
