"""What an operator may set on an inference worker."""

from dataclasses import dataclass
from enum import StrEnum

from gpu_worker.protocol.models import ModelRef


class EngineName(StrEnum):
    transformers = "transformers"
    vllm = "vllm"


class Precision(StrEnum):
    bfloat16 = "bfloat16"
    float32 = "float32"


@dataclass(frozen=True)
class WorkerOptions:
    """A None is chosen from the model and the hardware."""

    model: ModelRef
    engine: EngineName = EngineName.transformers
    dtype: Precision | None = None
    max_batch: int = 64
    max_queue: int = 512
    bank_slots: int = 256
    context_length: int | None = None
    cache_gib: float | None = None
    tool_call_parser: str | None = None
