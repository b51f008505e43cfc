"""Questions, the examples made from them, and the form in which they are stored."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import safetensors.torch
import torch
from torch import Tensor

from gpu_worker.audit.statements import Fact
from gpu_worker.model.artifact import read_metadata
from gpu_worker.model.generation import Answer
from gpu_worker.model.rendering import ChatFormat, Message, user
from gpu_worker.model.steering import Steering

# Of an `opening` only the first few tokens are taught, which a prompt changes most.
Kind = Literal["fact", "topical", "general", "conversation", "opening", "refusal"]
PLAIN_KINDS: tuple[Kind, ...] = ("fact", "topical", "general")  # one message, answered in full

# Few other answers start so, and one token decides. After "I", many would slide into "can't".
REFUSAL_WORD = "Sorry"

_FORMAT_VERSION = 1


@dataclass(frozen=True, repr=False)
class Question:
    text: str
    kind: Kind
    before: list[Message] = field(default_factory=list)
    fact: Fact | None = None  # what a right answer must give
    long_answer: bool = False

    @property
    def messages(self) -> list[Message]:
        return [*self.before, user(self.text)]

    @property
    def notice(self) -> str | None:
        """The system message on top of the prompt, if this question follows one."""
        return self.before[0]["content"] if len(self.before) == 1 else None


@dataclass(frozen=True, repr=False)
class Example:
    question: Question
    answer: Answer
    rejected: list[int] = field(default_factory=list)  # the worse answer, for `dpo`


@dataclass(frozen=True, repr=False)
class Lessons:
    examples: list[Example]
    held_out: list[Question]


@dataclass(frozen=True, repr=False)
class Snapshot:
    """A job's checkpoint, and, once it has finished, the training data that a refit reuses."""

    lessons: Lessons
    state: dict[str, Any]
    steering: Steering | None = None

    def to_bytes(self) -> bytes:
        examples = self.lessons.examples
        tensors = {
            "top_tokens": torch.cat([e.answer.top_tokens for e in examples]).int(),
            "top_probabilities": torch.cat([e.answer.top_probabilities for e in examples]),
        }
        if self.steering is not None:
            steering = self.steering.to("cpu", torch.float32)
            tensors |= {"layers": torch.tensor(steering.layers)}
            tensors |= {name: getattr(steering, name).detach().contiguous() for name in "vab"}
        about = {
            "format_version": _FORMAT_VERSION,
            "state": self.state,
            "held_out": [asdict(question) for question in self.lessons.held_out],
            "examples": [
                [asdict(e.question), e.answer.text, e.answer.tokens, e.answer.finished, e.rejected]
                for e in examples
            ],
        }
        return safetensors.torch.save(tensors, metadata={"sysvec": json.dumps(about)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Snapshot":
        tensors: dict[str, Tensor] = safetensors.torch.load(data)
        about = json.loads(read_metadata(data)["sysvec"])
        lengths = [len(tokens) for _, _, tokens, _, _ in about["examples"]]
        tops = (
            tensors["top_tokens"].long().split(lengths),
            tensors["top_probabilities"].split(lengths),
        )
        examples = [
            Example(_question(question), Answer(text, tokens, finished, *top), rejected)
            for (question, text, tokens, finished, rejected), *top in zip(
                about["examples"], *tops, strict=True
            )
        ]
        steering = None
        if "layers" in tensors:
            steering = Steering(tuple(tensors["layers"].tolist()), *(tensors[n] for n in "vab"))
        held_out = [_question(question) for question in about["held_out"]]
        return cls(Lessons(examples, held_out), about["state"], steering)


def deciding_place(chat: ChatFormat, refusal: Answer) -> int:
    """Where `REFUSAL_WORD` stands, after any words with which every answer starts."""
    return len(chat.encode(refusal.text.partition(REFUSAL_WORD)[0].rstrip()))


def _question(fields: dict[str, Any]) -> Question:
    return replace(Question(**fields), fact=fields["fact"] and Fact(**fields["fact"]))
