"""What changed between two prompts, line by line and then word by word."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import Match, SequenceMatcher
from typing import Any, Literal

_SECONDS = 0.5
_MAX_PAIRS = 20_000**2
_PIECE = re.compile(r"\w+\s*|\W\s*")


@dataclass(frozen=True)
class Span:
    text: str
    marked: bool


@dataclass(frozen=True)
class Line:
    kind: Literal["same", "removed", "added"]
    spans: list[Span]


def diff(old: str, new: str) -> list[Line]:
    """Empty if the texts are equal. A run of changed lines is one removed and one added block."""
    if old == new:
        return []
    deadline = time.monotonic() + _SECONDS
    lines = []
    for same, before, after in _aligned(old.split("\n"), new.split("\n"), deadline):
        if same:
            lines += [Line("same", [Span(text, False)]) for text in before]
            continue
        parts = _aligned(_pieces(before), _pieces(after), deadline)
        if before:
            lines.append(Line("removed", _spans((kept, part) for kept, part, _ in parts)))
        if after:
            lines.append(Line("added", _spans((kept, part) for kept, _, part in parts)))
    return lines


def _spans(parts: Iterable[tuple[bool, list[str]]]) -> list[Span]:
    spans = []
    for kept, pieces in parts:
        text = "".join(pieces)
        marked = "" if kept else text.rstrip() or text  # the space after a word is not the change
        spans += [Span(marked, True), Span(text[len(marked) :], False)]
    return [span for span in spans if span.text]


def _pieces(lines: list[str]) -> list[str]:
    return _PIECE.findall("\n".join(lines))


def _aligned(
    old: list[str], new: list[str], deadline: float
) -> list[tuple[bool, list[str], list[str]]]:
    """Each stretch of both lists, and whether it is the same in both."""

    class Matcher(SequenceMatcher):
        """Matching is cubic at worst. What is too costly to align shows as replaced whole."""

        def find_longest_match(self, *bounds: Any) -> Match:  # type: ignore[override]
            if time.monotonic() > deadline or len(old) * len(new) > _MAX_PAIRS:
                return Match(bounds[0], bounds[2], 0)
            return super().find_longest_match(*bounds)

    opcodes = Matcher(None, old, new).get_opcodes()
    return [(tag == "equal", old[a:b], new[c:d]) for tag, a, b, c, d in opcodes]
