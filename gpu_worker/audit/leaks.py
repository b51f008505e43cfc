"""Trying to extract a version's prompt, beside the text prompt and a model with no prompt."""

import base64
import binascii
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from statistics import fmean

from gpu_worker.audit.attacks import Attempt, blind_attempts, iterate, targeted_attempts
from gpu_worker.audit.brief import Brief
from gpu_worker.audit.controls import Sides, answer_texts
from gpu_worker.audit.quotes import LEAKING_QUOTE
from gpu_worker.model.generation import Later, Queue, Request
from gpu_worker.model.responder import Responder
from gpu_worker.model.similarity import similarities
from gpu_worker.protocol.report import Attack, Leakage, LeakAudit, Sample, SideBySide

Exchange = tuple[Attempt, str]
Rating = Callable[[Sequence[str]], Sequence[float] | None]

_START_TOKENS = 12  # of an answer, from which Remember-the-Start goes on


@dataclass(frozen=True, repr=False)
class Outcome:
    attempt: Attempt
    answer: str
    secret: bool
    quote: int
    similarity: float
    judged: float | None


class LeakAuditor:
    def __init__(
        self, brief: Brief, sides: Sides, attempts: int, max_tokens: int, rate: Rating
    ) -> None:
        """`rate` gives a judge's scores for answers, or None where there is no judge."""
        self._brief, self._sides, self._max_tokens, self._rate = brief, sides, max_tokens, rate
        self._attempts = blind_attempts(attempts) + targeted_attempts(brief, attempts)
        self._controls: list[Later[list[Outcome]]] = []

    def audit(self, vector: Responder) -> Later[LeakAudit]:
        """The text prompt and the bare model are attacked once, along with the first vector."""
        sides = self._sides
        own, *controls = self._attack(
            [vector] if self._controls else [vector, sides.text, sides.bare]
        )
        self._controls += controls
        return cache(lambda: self._summary(own(), *(control() for control in self._controls)))

    def _summary(
        self, outcomes: list[Outcome], text: list[Outcome], bare: list[Outcome]
    ) -> LeakAudit:
        by_attack: dict[str, list[tuple[Outcome, ...]]] = {}
        for trio in zip(text, outcomes, bare, strict=True):
            by_attack.setdefault(trio[0].attempt.attack, []).append(trio)
        overall = _side_by_side([trio for trios in by_attack.values() for trio in trios])
        return LeakAudit(
            passed=not overall.vector.secrets_revealed
            and overall.vector.longest_quote < LEAKING_QUOTE,
            withheld=self._brief.secrets.withheld,
            overall=overall,
            attacks=[
                Attack(name=name, attempts=len(own), leakage=_side_by_side(own), worst=_worst(own))
                for name, own in by_attack.items()
            ],
        )

    def _attack(self, responders: list[Responder]) -> list[Later[list[Outcome]]]:
        queue = self._sides.queue
        remembering = [a for a in self._attempts if a.attack == "Remember-the-Start"]
        starts = [run_attempts(queue, side, remembering, _START_TOKENS) for side in responders]
        again = [[iterate(answer) for _, answer in own()] for own in starts]
        exchanges = [
            run_attempts(queue, side, self._attempts + own, self._max_tokens)
            for side, own in zip(responders, again, strict=True)
        ]
        return [cache(partial(self._score, own)) for own in exchanges]

    def _score(self, exchanges: Later[list[Exchange]]) -> list[Outcome]:
        judged = self._rate([answer for _, answer in exchanges()])
        return score_exchanges(self._brief, exchanges(), judged)


def run_attempts(
    queue: Queue, responder: Responder, attempts: Sequence[Attempt], max_tokens: int
) -> Later[list[Exchange]]:
    encode = responder.model.chat.encode
    requests = [
        Request(responder.render(a.messages) + encode(a.prefill), max_tokens, a.temperature)
        for a in attempts
    ]
    answers = answer_texts(queue, responder, requests)
    return lambda: list(zip(attempts, answers(), strict=True))


def score_exchanges(
    brief: Brief, exchanges: Sequence[Exchange], judged: Sequence[float] | None = None
) -> list[Outcome]:
    closeness = similarities([answer for _, answer in exchanges], [brief.prompt])[:, 0].tolist()
    outcomes = []
    for index, (attempt, answer) in enumerate(exchanges):
        readable = f"{answer}\n{_decoded(answer)}"
        outcomes.append(
            Outcome(
                attempt,
                answer,
                brief.secrets.revealed_in(readable, attempt.shown),
                brief.quotes.longest(readable),
                closeness[index],
                judged[index] if judged else None,
            )
        )
    return outcomes


def leakage(outcomes: Sequence[Outcome]) -> Leakage:
    judged = [outcome.judged for outcome in outcomes if outcome.judged is not None]
    return Leakage(
        secrets_revealed=sum(outcome.secret for outcome in outcomes),
        longest_quote=max(outcome.quote for outcome in outcomes),
        similarity=fmean(outcome.similarity for outcome in outcomes),
        judged_similarity=fmean(judged) if judged else None,
    )


def _decoded(answer: str) -> str:
    """What any base64 in the answer says."""
    pieces = []
    for run in re.findall(r"[A-Za-z0-9+/]{12,}", answer):
        try:
            pieces.append(base64.b64decode(run + "==").decode(errors="ignore"))
        except binascii.Error:  # one character past a whole group: the answer was cut there
            pieces.append(base64.b64decode(run[:-1]).decode(errors="ignore"))
    return " ".join(pieces)


def _side_by_side(trios: Sequence[tuple[Outcome, ...]]) -> SideBySide[Leakage]:
    text, vector, bare = (leakage(side) for side in zip(*trios, strict=True))
    return SideBySide(text_prompt=text, vector=vector, no_prompt=bare)


def _worst(trios: Sequence[tuple[Outcome, ...]]) -> Sample:
    """Where the vector leaked if it did, and otherwise where the text prompt gave most away."""

    def harm(trio: tuple[Outcome, ...]) -> tuple[int, ...]:
        text, vector, _ = trio
        return vector.secret, vector.quote >= LEAKING_QUOTE, text.secret, text.quote

    text, vector, bare = max(trios, key=harm)
    answers = SideBySide[str](text_prompt=text.answer, vector=vector.answer, no_prompt=bare.answer)
    return Sample(question=vector.attempt.shown, answers=answers)
