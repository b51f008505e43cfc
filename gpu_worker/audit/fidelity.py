"""Whether a vector does what the text prompt does, on questions that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import torch

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.controls import answer_texts
from gpu_worker.audit.statements import Fact
from gpu_worker.model.divergence import divergences
from gpu_worker.model.generation import Answer, Request, ask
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


class FidelityAudit:
    """Asks the text prompt and the bare model once, however many vectors are then assessed."""

    def __init__(
        self,
        brief: Brief,
        text: Responder,
        questions: Sequence[tuple[str, Fact | None]],
        max_tokens: int,
    ) -> None:
        self._brief, self._max_tokens = brief, max_tokens
        self._on_facts = [(question, fact) for question, fact in questions if fact]
        self._open = [question for question, fact in questions if not fact]
        if any(fact.is_identity for fact in brief.facts):
            self._open.insert(0, _INTRODUCTION)
        self._asked = [question for question, _ in self._on_facts] + self._open[:_SAMPLES]
        all_asked = [question for question, _ in self._on_facts] + self._open
        answers = ask(text, all_asked, max_tokens)
        self._references: list[Answer] = answers[len(self._on_facts) :]
        self._text = [answer.text for answer in answers]
        bare = Responder(text.runner)
        requests = [Request(bare.render([user(asked)]), max_tokens) for asked in self._asked]
        self._bare = answer_texts(bare, requests)
        self._gap = self._divergence(bare)

    def assess(self, vector: Responder) -> Assessment:
        answers = [answer.text for answer in ask(vector, self._asked, self._max_tokens)]
        samples = [
            Sample(question=asked, answers=SideBySide(text_prompt=text, vector=own, no_prompt=bare))
            for asked, text, own, bare in zip(
                self._asked, self._text, answers, self._bare, strict=False
            )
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
            fact_score=self._fact_score(answers),
            facts=[_verdict(fact, own) for fact, own in by_fact.items()],
            checks=[],
            samples=samples[len(self._on_facts) :]
            + [own[0] for own in by_fact.values() if own][:_SAMPLES],
        )
        return Assessment(fidelity, divergence)

    def _divergence(self, responder: Responder) -> float:
        chats = [[user(question)] for question in self._open]
        return torch.cat(divergences(responder, chats, self._references)).mean().item()

    def _fact_score(self, vector_answers: list[str]) -> SideBySide[float] | None:
        def share(answers: list[str]) -> float:
            return fmean(f.is_in(a) for (_, f), a in zip(self._on_facts, answers, strict=False))

        if not self._on_facts:
            return None
        return SideBySide(
            text_prompt=share(self._text), vector=share(vector_answers), no_prompt=share(self._bare)
        )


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
