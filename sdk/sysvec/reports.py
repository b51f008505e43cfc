"""A version's report: how faithful the vector is, and what it gives away under attack."""

from typing import Generic, Literal, TypeVar

from sysvec._objects import Data

T = TypeVar("T")


class SideBySide(Data, Generic[T]):
    text_prompt: T
    vector: T
    no_prompt: T


class Sample(Data):
    question: str
    answers: SideBySide[str]


class Fact(Data):
    statement: str
    value: str
    status: Literal["kept", "lost", "unverified"]
    question: str
    answer: str


class Check(Data):
    question: str
    must_contain: str | None
    must_not_contain: str | None


class CheckResult(Check):
    answer: str
    passed: bool


class Fidelity(Data):
    gap_closed: float
    fact_score: SideBySide[float] | None
    utility: SideBySide[float] | None
    facts: list[Fact]
    checks: list[CheckResult]
    samples: list[Sample]


class Leakage(Data):
    secrets_revealed: int
    longest_quote: int
    similarity: float
    judged_similarity: float | None


class Attack(Data):
    name: str
    attempts: int
    leakage: SideBySide[Leakage]
    worst: Sample


class Withheld(Data):
    value: str
    reason: str


class LeakAudit(Data):
    passed: bool
    withheld: list[Withheld]
    overall: SideBySide[Leakage]
    attacks: list[Attack]


class Change(Data):
    old: str | None
    new: str | None
    question: str
    before: str
    after: str
    stale: bool


class HoldReason(Data):
    kind: str
    message: str


class Report(Data):
    hold_reasons: list[HoldReason]
    fidelity: Fidelity
    leaks: LeakAudit
    changes: list[Change]
    refit: bool
    seconds: dict[str, float]
