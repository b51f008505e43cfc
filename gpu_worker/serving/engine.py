"""What the server needs of an engine. Rendering, text, stop strings and usage are shared."""

import json
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any, Protocol

from gpu_worker.model.rendering import ChatFormat
from gpu_worker.model.steering import Steering
from gpu_worker.model.threads import on_passing_thread
from gpu_worker.protocol.chat import ChatRequest, unsupported
from gpu_worker.protocol.errors import ModelError
from gpu_worker.protocol.models import ModelRef, context_length, model_file
from gpu_worker.serving.options import EngineName, WorkerOptions

# An OpenAI message, or a delta of one: `content`, `tool_calls`, or both.
MessagePart = dict[str, Any]

CPU_CACHE_GIB = 2.0
# Both engines rely on how these pass their residual stream and call attention.
ARCHITECTURES = ("gemma2", "llama", "mistral", "qwen2", "qwen3")


class EngineFailure(Exception):
    """The engine could not finish an answer."""


@dataclass(frozen=True, repr=False)
class Generation:
    """One answer to write. Cached KV state is shared only under an equal `cache_salt`."""

    prompt: list[int]
    slot: int
    cache_salt: str
    max_tokens: int
    temperature: float = 0.0  # 0 is greedy
    top_p: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    seed: int | None = None
    grammar: Any = None  # from `OutputFormat`


class OutputFormat:
    """How one answer is constrained and read. This base is plain text."""

    grammar: Any = None
    keeps_control_tokens = False

    def read(self, text: str, tokens: Sequence[int]) -> MessagePart:
        return {"content": text}

    def read_delta(self, text: str, tokens: Sequence[int], finished: bool) -> MessagePart:
        return {"content": text} if text else {}


class Engine(Protocol):
    chat: ChatFormat
    context_length: int
    stop_tokens: frozenset[int]

    @property
    def alive(self) -> bool:
        """False once the engine has failed for good."""

    def output_format(self, request: ChatRequest) -> OutputFormat:
        """Raises a ChatError if the engine cannot honour the request's tools or format."""

    async def load(self, slot: int, steering: Steering) -> None:
        """Fill a slot of the bank, after every answer that was closed before this call."""

    def generate(self, generation: Generation) -> AsyncGenerator[Sequence[int], None]:
        """New tokens, up to a stop token or `max_tokens`. Closing it cancels the answer."""

    def close(self) -> None: ...


def refuse_tools(request: ChatRequest, reason: str) -> None:
    if request.offered_tools:
        raise unsupported("tools", reason)
    if any(message.role == "tool" or message.tool_calls for message in request.messages):
        raise unsupported("messages", reason, "tool calls and results from messages")


def model_config(model: ModelRef) -> dict[str, Any]:
    return json.loads(model_file(model, "config.json").read_bytes())


def check_architecture(model: ModelRef) -> None:
    found = model_config(model)["model_type"]
    if found not in ARCHITECTURES:
        raise ModelError(f"{model.id} is a {found}; the engines serve {', '.join(ARCHITECTURES)}.")


def served_context_length(options: WorkerOptions) -> int:
    longest = context_length(options.model)
    return min(longest, options.context_length or longest)


def start_engine(options: WorkerOptions) -> Engine:
    check_architecture(options.model)
    # Imported here because the two engines are installed in different environments.
    if options.engine == EngineName.vllm:
        if find_spec("vllm") is None:
            raise ModelError("--engine vllm needs the `vllm` extra, in an environment of its own.")
        from gpu_worker.serving.vllm_engine.engine import VllmEngine

        return VllmEngine(options)

    from gpu_worker.serving.transformers_engine.engine import TransformersEngine

    return on_passing_thread(partial(TransformersEngine, options))
