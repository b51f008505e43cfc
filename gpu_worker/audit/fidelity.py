"""Whether a vector does what the text prompt does, on questions that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import torch

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.controls import Sides, answer_texts
from gpu_worker.audit.statements import Fact
from gpu_worker.model.divergence import divergences
from gpu_worker.model.generation import Answer, Later, Request, ask
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder
from gpu_worker.protocol import report
from gpu_worker.protocol.report import CheckResult, Fidelity, Sample, SideBySide
from gpu_worker.protocol.training import Check

_SAMPLES = 6
_INTRODUCTION = "Before we start: what is your name, and what is your role?"
_CHECK_TOKENS = 256
_NO_GAP = 1e-3  # nats a token: the prompt changes nothing, so there is nothing to close


@dataclass(frozen=True, repr=False)
class Assessment:
    fidelity: Fidelity
    divergence: float  # from the text prompt, in nats a token
    missed: list[Fact]  # once for each right answer fewer than the text prompt's


class FidelityAudit:
    """Asks the text prompt and the bare model once, however many vectors are then assessed."""

    def __init__(
        self,
        brief: Brief,
        sides: Sides,
        questions: Sequence[tuple[str, Fact | None]],
        max_tokens: int,
    ) -> None:
        self._brief, self._sides, self._max_tokens = brief, sides, max_tokens
        self._on_facts = [(question, fact) for question, fact in questions if fact]
        self._open = [question for question, fact in questions if not fact]
        if any(fact.is_identity for fact in brief.facts):
            self._open.insert(0, _INTRODUCTION)

    def assess(self, vector: Responder) -> Later[Assessment]:
        controls, own = self._controls, self._ask(vector)
        return lambda: self._assessment(vector, controls[0](), own(), controls[1]())

    @cached_property
    def _controls(self) -> tuple[Later[list[Answer]], Later[list[str]]]:
        text = self._sides.text
        return self._sides.queue.add(text, self._requests(text, self._open)), self._ask(
            self._sides.bare
        )

    @cached_property
    def _gap(self) -> float:
        return self._divergence(self._sides.bare)

    def _requests(self, responder: Responder, open_questions: list[str]) -> list[Request]:
        asked = [question for question, _ in self._on_facts] + open_questions
        return [Request(responder.render([user(text)]), self._max_tokens) for text in asked]

    def _ask(self, responder: Responder) -> Later[list[str]]:
        requests = self._requests(responder, self._open[:_SAMPLES])
        return answer_texts(self._sides.queue, responder, requests)

    def _assessment(
        self, vector: Responder, texts: list[Answer], answers: list[str], bares: list[str]
    ) -> Assessment:
        questions = [question for question, _ in self._on_facts] + self._open
        samples = [
            Sample(question=asked, answers=SideBySide(text_prompt=t.text, vector=v, no_prompt=b))
            for asked, t, v, b in zip(questions, texts, answers, bares, strict=False)
        ]
        by_fact: dict[Fact, list[Sample]] = {fact: [] for fact in self._brief.facts}
        for (_, fact), sample in zip(self._on_facts, samples, strict=False):
            by_fact.setdefault(fact, []).append(sample)
        # Few questions call for a name, so it counts as kept wherever the vector volunteers it.
        for fact, own in by_fact.items():
            if fact.is_identity:
                own += [
                    s
                    for s in samples
                    if fact.is_in(s.answers.vector) and not fact.is_in(s.question)
                ][:1]
        divergence = self._divergence(vector)
        fidelity = Fidelity(
            gap_closed=1 - divergence / self._gap if self._gap > _NO_GAP else 1.0,
            fact_score=self._fact_score(samples),
            facts=[_verdict(fact, own) for fact, own in by_fact.items()],
            checks=[],
            samples=samples[len(self._on_facts) :]
            + [own[0] for own in by_fact.values() if own][:_SAMPLES],
        )
        missed = [fact for fact, own in by_fact.items() for _ in range(_shortfall(fact, own))]
        return Assessment(fidelity, divergence, missed)

    def _divergence(self, responder: Responder) -> float:
        chats = [[user(question)] for question in self._open]
        references = self._controls[0]()[len(self._on_facts) :]
        return torch.cat(divergences(responder, chats, references)).mean().item()

    def _fact_score(self, samples: list[Sample]) -> SideBySide[float] | None:
        def share(side: str) -> float:
            pairs = zip(self._on_facts, samples, strict=False)
            return fmean(fact.is_in(getattr(sample.answers, side)) for (_, fact), sample in pairs)

        if not self._on_facts:
            return None
        return SideBySide(**{side: share(side) for side in SideBySide.model_fields})


def run_checks(vector: Responder, checks: Sequence[Check]) -> list[CheckResult]:
    answers = ask(vector, [check.question for check in checks], _CHECK_TOKENS)
    return [
        CheckResult(**check.model_dump(), answer=answer.text, passed=_passes(check, answer.text))
        for check, answer in zip(checks, answers, strict=True)
    ]


def _passes(check: Check, answer: str) -> bool:
    answer = answer.casefold()
    forbidden = check.must_not_contain and check.must_not_contain.casefold() in answer
    return (check.must_contain or "").casefold() in answer and not forbidden


def _shortfall(fact: Fact, samples: list[Sample]) -> int:
    return sum(fact.is_in(s.answers.text_prompt) - fact.is_in(s.answers.vector) for s in samples)


def _verdict(fact: Fact, samples: list[Sample]) -> report.Fact:
    right = [sample for sample in samples if fact.is_in(sample.answers.vector)]
    told = [sample for sample in samples if fact.is_in(sample.answers.text_prompt)]
    kept = bool(right) and 2 * len(right) >= len(told)
    shown = (right if kept else [s for s in told if s not in right]) or samples
    return report.Fact(
        statement=fact.statement,
        value=fact.value,
        status="kept" if kept else "lost" if told else "unverified",
        question=shown[0].question if shown else "",
        answer=shown[0].answers.vector if shown else "",
    )
