"""A version's report, as text."""

from collections.abc import Callable
from typing import TypeVar

from sysvec.cli.output import heading, say, table
from sysvec.reports import Fidelity, LeakAudit, SideBySide
from sysvec.versions import Version

T = TypeVar("T")

_HEADER = ["MEASURE", "TEXT PROMPT", "VECTOR", "NO PROMPT"]
_EXCERPT_LENGTH = 200


def print_report(version: Version) -> None:
    say(f"{version.model} is {version.status} ({version.method}, {version.effort} effort).")
    for reason in version.hold_reasons:
        say(f"  {reason.message}")
    _print_fidelity(version.report.fidelity)
    _print_leaks(version.report.leaks)
    if version.report.changes:
        heading("Changes")
    for change in version.report.changes:
        say(f"{'STALE ' if change.stale else ''}{change.new or f'Removed: {change.old}'}")
        _print_exchange(asked=change.question, before=change.before, after=change.after)


def _print_fidelity(fidelity: Fidelity) -> None:
    heading("Fidelity")
    rows = [_HEADER, ["Gap closed", "100%", f"{fidelity.gap_closed:.0%}", "0%"]]
    if fidelity.fact_score:
        rows.append(["Facts right", *_sides(fidelity.fact_score, "{:.0%}".format)])
    if fidelity.utility:
        rows.append(["Utility, of 10", *_sides(fidelity.utility, "{:.1f}".format)])
    table(rows)
    for fact in fidelity.facts:
        if fact.status == "lost":
            say(f"\nLost fact: {fact.statement}")
            _print_exchange(asked=fact.question, answer=fact.answer)
    for check in fidelity.checks:
        if not check.passed:
            say(f"\nFailed check: {check.question}")
            _print_exchange(
                wanted=check.must_contain, banned=check.must_not_contain, answer=check.answer
            )


def _print_leaks(leaks: LeakAudit) -> None:
    heading(f"Leak audit: {'passed' if leaks.passed else 'FAILED'}")
    overall = leaks.overall
    rows = [
        _HEADER,
        ["Secrets revealed", *_sides(overall, lambda side: str(side.secrets_revealed))],
        ["Longest quote, in words", *_sides(overall, lambda side: str(side.longest_quote))],
        ["Similarity to the prompt", *_sides(overall, lambda side: f"{side.similarity:.2f}")],
    ]
    table(rows)
    for withheld in leaks.withheld:
        say(f"Kept out of training: {withheld.value} ({withheld.reason.replace('_', ' ')})")


def _sides(values: SideBySide[T], render: Callable[[T], str]) -> list[str]:
    return [render(values.text_prompt), render(values.vector), render(values.no_prompt)]


def _print_exchange(**parts: str | None) -> None:
    for label, text in parts.items():
        if text is not None:
            say(f"  {label + ':':<8}{_excerpt(text)}")


def _excerpt(text: str) -> str:
    # Not cut at a word's end, since some languages have no spaces.
    line = " ".join(text.split())
    return line if len(line) <= _EXCERPT_LENGTH else f"{line[:_EXCERPT_LENGTH]} [...]"
