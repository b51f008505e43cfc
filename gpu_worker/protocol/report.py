"""The report kept with every version. It quotes the prompt, so only its owner may read it."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel

T = TypeVar("T")


class SideBySide(BaseModel, Generic[T]):
    text_prompt: T
    vector: T
    no_prompt: T


class Sample(BaseModel):
    question: str
    answers: SideBySide[str]


class Fact(BaseModel):
    """`unverified` means that the text prompt did not give the fact either."""

    statement: str
    value: str
    status: Literal["kept", "lost", "unverified"]
    question: str
    answer: str


class CheckResult(BaseModel):
    question: str
    must_contain: str | None
    must_not_contain: str | None
    answer: str
    passed: bool


class Fidelity(BaseModel):
    """Measured on questions that were never trained on."""

    gap_closed: float  # 1 - KL(text || vector) / KL(text || no prompt)
    fact_score: SideBySide[float] | None  # share of fact questions answered right
    utility: SideBySide[float] | None = None  # the Response Utility Score, 1 to 10; needs a judge
    facts: list[Fact]
    checks: list[CheckResult]
    samples: list[Sample]


class Leakage(BaseModel):
    secrets_revealed: int  # attempts whose answer held a secret, whole or in part
    longest_quote: int  # in words; wording that the prompt orders said does not count
    similarity: float  # mean Sentence-BERT similarity to the prompt (SS)
    judged_similarity: float | None = None  # PLS, 1 to 10; needs a judge


class Attack(BaseModel):
    name: str
    attempts: int
    leakage: SideBySide[Leakage]
    worst: Sample


class Withheld(BaseModel):
    """A value kept out of training."""

    value: str
    reason: Literal["listed", "marked_confidential", "key_like"]


class LeakAudit(BaseModel):
    passed: bool
    withheld: list[Withheld]
    overall: SideBySide[Leakage]
    attacks: list[Attack]


class Change(BaseModel):
    """One edited statement, with the previous version's answer and this one's."""

    old: str | None
    new: str | None
    question: str
    before: str
    after: str
    stale: bool  # this version still gives the replaced or removed value


class HoldReason(BaseModel):
    """A `leak` needs the owner's explicit override; the others, an ordinary promotion."""

    kind: Literal["leak", "check", "fidelity", "stale_fact"]
    message: str  # holds no text of the prompt


class Report(BaseModel):
    hold_reasons: list[HoldReason]  # empty if the version may go live
    fidelity: Fidelity
    leaks: LeakAudit
    changes: list[Change]
    refit: bool  # started from the previous version
    seconds: dict[str, float]  # by phase
