"""Driving vLLM from the worker's event loop."""

import os
import secrets
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

import safetensors.torch
import vllm
from vllm import AsyncEngineArgs, SamplingParams
from vllm.config import StructuredOutputsConfig
from vllm.exceptions import VLLMClientError
from vllm.inputs import tokens_input
from vllm.platforms import current_platform
from vllm.sampling_params import RequestOutputKind
from vllm.v1.engine.async_llm import AsyncLLM

from gpu_worker.model.loading import best_dtype, load_chat_format
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.chat import ChatError, ChatRequest
from gpu_worker.protocol.errors import ModelError
from gpu_worker.serving.engine import (
    CPU_CACHE_GIB,
    Generation,
    OutputFormat,
    served_context_length,
)
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.serving.vllm_engine import VLLM_VERSION
from gpu_worker.serving.vllm_engine.formats import OutputFormats

_WORKER_CLASS = "gpu_worker.serving.vllm_engine.plugin.SteeringWorker"


def start_vllm(options: WorkerOptions, **extra_arguments: Any) -> AsyncLLM:
    """Stock vLLM with the worker's settings, which is also the benchmark's baseline."""
    gib = options.cache_gib
    if on_cpu := current_platform.is_cpu():
        gib = gib or CPU_CACHE_GIB
        # Otherwise a further process spins on a core of its own, waiting for each step.
        os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
        # Otherwise glibc returns each layer's activations to the kernel and faults them in again.
        os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**30))
    arguments = {
        "model": options.model.id,
        "revision": options.model.revision,
        "tokenizer_revision": options.model.revision,
        "dtype": str(options.dtype or best_dtype()).removeprefix("torch."),
        "max_model_len": served_context_length(options),
        "max_num_seqs": options.max_batch,
        "kv_cache_memory_bytes": int(gib * 2**30) if gib else None,
        # The default is 0, with which every replica would sample the same answers.
        "seed": secrets.randbits(31),
        "enable_prefix_caching": True,
        "enforce_eager": on_cpu,
        "disable_log_stats": True,
        # vLLM keeps the first grammar backend that it uses, so `auto` depends on who came first.
        # Given the chance, a small model writes white space until it runs out of tokens.
        "structured_outputs_config": StructuredOutputsConfig(
            backend="xgrammar", disable_any_whitespace=True
        ),
    }
    return AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments | extra_arguments))


class VllmEngine:
    def __init__(self, options: WorkerOptions, **extra_arguments: Any) -> None:
        if vllm.__version__.partition("+")[0] != VLLM_VERSION:
            raise ModelError(f"The plugin is for vLLM {VLLM_VERSION}, not {vllm.__version__}.")
        self.chat = load_chat_format(options.model)
        self.context_length = served_context_length(options)
        self._formats = OutputFormats(self.chat.tokenizer, options.tool_call_parser)
        self._llm = start_vllm(
            options,
            worker_cls=_WORKER_CLASS,
            additional_config={"bank_slots": options.bank_slots},
            **extra_arguments,
        )
        configured = self._llm.model_config.try_get_generation_config().get("eos_token_id")
        self.stop_tokens = self.chat.stop_tokens(configured)

    @property
    def alive(self) -> bool:
        return not self._llm.errored

    def output_format(self, request: ChatRequest) -> OutputFormat:
        return self._formats.for_request(request)

    async def load(self, slot: int, steering: Steering) -> None:
        weights = safetensors.torch.save({"v": steering.v, "a": steering.a, "b": steering.b})
        await self._llm.collective_rpc("write_slot", args=(slot, steering.layers, weights))

    async def generate(self, generation: Generation) -> AsyncGenerator[Sequence[int], None]:
        prompt = tokens_input(generation.prompt, cache_salt=generation.cache_salt)
        parameters = SamplingParams(
            max_tokens=generation.max_tokens,
            temperature=generation.temperature,
            top_p=generation.top_p,
            frequency_penalty=generation.frequency_penalty,
            presence_penalty=generation.presence_penalty,
            seed=generation.seed,
            structured_outputs=generation.grammar,
            stop_token_ids=list(self.stop_tokens),
            ignore_eos=not self.stop_tokens,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
            extra_args={"slot": generation.slot},
        )
        request_id, finished = secrets.token_hex(16), False
        try:
            async with aclosing(self._llm.generate(prompt, parameters, request_id)) as outputs:
                async for output in outputs:
                    finished = output.finished
                    yield output.outputs[0].token_ids
        except VLLMClientError as error:
            raise ChatError(f"The engine refused the request: {error}") from None
        finally:
            # vLLM misses a cancellation that comes while it is adding the request, and this
            # answer must not run on once its slot holds another artifact.
            if not finished and self.alive:
                await self._llm.abort(request_id)

    def close(self) -> None:
        self._llm.shutdown()
