"""What a training job is given, how it reports progress, and what it returns.

`gpu_worker.training.pipeline.run_job(spec, hooks)` turns the first into the last.
"""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from pydantic import BaseModel, Field

from gpu_worker.protocol.models import ModelRef
from gpu_worker.protocol.report import Report

Method = Literal["distill", "dpo"]
Effort = Literal["quick", "standard", "thorough"]
Phase = Literal["loading", "questions", "teacher", "fit", "report", "audit"]

# Context that a prompt must leave free for a training conversation and its answer.
CONVERSATION_TOKENS = 1024


class DpoPreset(BaseModel, frozen=True):
    """A base model's settings for the paper's method. The defaults are the paper's for Llama."""

    layer: int | None = None  # 0-based; None is the block at layers / 2 - 1
    alpha: float = 1.0
    epochs: int = 25
    learning_rate: float = 5e-4
    warmup_steps: int | None = None  # None is 4% of the steps


class Check(BaseModel, frozen=True):
    """An owner's test, never trained on. Text is matched without regard to letter case."""

    question: str = Field(repr=False)
    must_contain: str | None = Field(default=None, repr=False)
    must_not_contain: str | None = Field(default=None, repr=False)


class Judge(BaseModel, frozen=True):
    """An OpenAI-compatible model that sees the prompt. Given only if the organisation opted in."""

    base_url: str
    model: str
    api_key: str = Field(default="", repr=False)


@dataclass(frozen=True, repr=False)
class Previous:
    """The version that a refit starts from."""

    artifact: bytes
    training_data: bytes


@dataclass(frozen=True, repr=False)
class TrainingSpec:
    system_prompt: str
    base_model: ModelRef
    method: Method = "distill"
    effort: Effort = "standard"
    questions: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    dpo: DpoPreset = field(default_factory=DpoPreset)
    work_scale: float = 1.0  # the operator's multiplier on the effort's questions, steps and audit
    question_writer: ModelRef | None = None  # a larger local model; None is the base model
    judge: Judge | None = None
    previous: Previous | None = None
    seed: int = 0


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """All three carry the prompt's content: encrypt them at rest."""

    artifact: bytes
    training_data: bytes  # opaque; handed back as `Previous.training_data`
    report: Report


class JobHooks(Protocol):
    """The job's way out. Any method may raise to stop the job, which is how cancelling works."""

    def progress(self, phase: Phase, fraction: float, loss: float | None = None) -> None:
        """Called after every batch, so throttle writes. `fraction` is of the whole job.

        `loss` is given once for each optimiser step.
        """

    def note(self, message: str) -> None:
        """A sentence for the job's events. It holds no text of the prompt."""

    def save_checkpoint(self, state: bytes) -> None:
        """Keep `state`, encrypted, in place of the job's previous checkpoint."""

    def load_checkpoint(self) -> bytes | None:
        """The last state that any attempt at this job saved."""
