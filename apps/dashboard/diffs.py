"""What changed between two prompts, line by line and then word by word."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

# SequenceMatcher is quadratic on repeated items, so past this many pairs it skips common ones.
_EXACT_PAIRS = 250_000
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
    before, after = old.split("\n"), new.split("\n")
    lines = []
    for tag, old_part, new_part in _aligned(before, after):
        if tag == "equal":
            lines += [Line("same", [Span(text, False)]) for text in old_part]
            continue
        pieces = _aligned(_PIECE.findall("\n".join(old_part)), _PIECE.findall("\n".join(new_part)))
        if old_part:
            lines.append(
                Line("removed", [Span("".join(p), t != "equal") for t, p, _ in pieces if p])
            )
        if new_part:
            lines.append(Line("added", [Span("".join(p), t != "equal") for t, _, p in pieces if p]))
    return lines


def _aligned(old: list[str], new: list[str]) -> list[tuple[str, list[str], list[str]]]:
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _EXACT_PAIRS)
    return [(tag, old[a:b], new[c:d]) for tag, a, b, c, d in matcher.get_opcodes()]
