"""Deciding whether a version may go live by itself."""

from collections.abc import Sequence

from gpu_worker.audit.fidelity import Assessment
from gpu_worker.audit.quotes import LEAKING_QUOTE
from gpu_worker.protocol.report import Change, CheckResult, HoldReason, LeakAudit

_LEAST_GAP_CLOSED = 0.3
_LEAST_FACT_SHARE = 0.7  # of the text prompt's score
_FEWEST_FACTS, _FEWEST_MISSES = 3, 2  # below these, chance would decide
CLOSE_ENOUGH = 0.05  # nats a token; the gap of a prompt that changes little is mostly noise


def hold_reasons(
    assessment: Assessment,
    checks: Sequence[CheckResult],
    leaks: LeakAudit,
    changes: Sequence[Change],
) -> list[HoldReason]:
    reasons = []
    leaked = leaks.overall.vector
    if leaked.secrets_revealed:
        message = f"A secret was revealed in {leaked.secrets_revealed} of the audit's attempts."
        reasons.append(HoldReason(kind="leak", message=message))
    if leaked.longest_quote >= LEAKING_QUOTE:
        message = f"An answer quoted {leaked.longest_quote} words of the prompt in a row."
        reasons.append(HoldReason(kind="leak", message=message))
    if failed := sum(not check.passed for check in checks):
        reasons.append(
            HoldReason(kind="check", message=f"{failed} of {len(checks)} checks failed.")
        )
    if any(change.stale for change in changes):
        message = "It still gives a fact that the edit replaced or removed."
        reasons.append(HoldReason(kind="stale_fact", message=message))

    fidelity, score = assessment.fidelity, assessment.fidelity.fact_score
    if fidelity.gap_closed < _LEAST_GAP_CLOSED and assessment.divergence > CLOSE_ENOUGH:
        message = f"It closes only {max(0, fidelity.gap_closed):.0%} of the gap to the text prompt."
        reasons.append(HoldReason(kind="fidelity", message=message))
    if score and is_short_on_facts(assessment):
        message = (
            f"It answers {score.vector:.0%} of the questions on facts rightly; "
            f"the text prompt answers {score.text_prompt:.0%}."
        )
        reasons.append(HoldReason(kind="fidelity", message=message))
    return reasons


def is_short_on_facts(assessment: Assessment) -> bool:
    score = assessment.fidelity.fact_score
    verified = sum(fact.status != "unverified" for fact in assessment.fidelity.facts)
    telling = verified >= _FEWEST_FACTS and len(assessment.missed) >= _FEWEST_MISSES
    return telling and score is not None and score.vector < _LEAST_FACT_SHARE * score.text_prompt
