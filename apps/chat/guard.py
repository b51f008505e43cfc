"""Noticing that an application still sends the prompt that its vector replaces.

The verdict tells the caller something about the prompt, so it is coarse on purpose:

- The prompt is cut into fixed blocks of words, and only whole blocks count. Someone who knows a
  part cannot test its next word, only all of the next block at once.
- Several blocks must match, so no short guess is ever confirmed.
- Secrets are in no block and all numbers look alike, so the verdict never depends on either.
- Only a block's first appearance counts, and the matches must lie close together, so one long
  message cannot try out thousands of guesses.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from gpu_worker.protocol.wording import words

BLOCK_WORDS = 8
MIN_BLOCKS = 2
MAX_BLOCKS = 8  # this many make a substantial repeat of any prompt, however long

_DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class Fingerprint:
    """Hashes of a prompt's blocks, valid in this process only. It holds none of the words."""

    blocks: frozenset[int]
    block_words: int
    needed: int
    reach: int  # the matches must start within this many words of each other

    @classmethod
    def of(cls, prompt: str, secrets: Iterable[str]) -> "Fingerprint":
        prompt_words = words(prompt)
        stretches = _public_stretches(prompt_words, secrets)
        size = BLOCK_WORDS
        blocks = _blocks(stretches, size)
        needed = min(max(math.ceil(len(blocks) / 2), MIN_BLOCKS), MAX_BLOCKS)
        if len(blocks) < MIN_BLOCKS:
            # A very short prompt is known only by the whole of its longest public stretch.
            longest = max(stretches, key=len)
            size = max(len(longest), BLOCK_WORDS)
            blocks, needed = _blocks([longest], size), 1
        return cls(blocks, size, needed, reach=2 * len(prompt_words))

    def is_repeated_in(self, text: str) -> bool:
        text_words = _without_numbers(words(text))
        shifted = (islice(text_words, offset, None) for offset in range(self.block_words))
        first_places: dict[int, int] = {}
        for place, block in enumerate(map(hash, zip(*shifted, strict=False))):
            if block in self.blocks:
                first_places.setdefault(block, place)
        places = list(first_places.values())
        spans = zip(places, places[self.needed - 1 :], strict=False)
        return any(last - first <= self.reach for first, last in spans)


def _public_stretches(prompt_words: list[str], secrets: Iterable[str]) -> list[list[str]]:
    """The runs of words between the secrets."""
    text = f" {' '.join(prompt_words)} "
    for phrase in sorted((" ".join(words(secret)) for secret in secrets), key=len, reverse=True):
        if phrase:
            text = re.sub(rf"(?<= )\S*?{re.escape(phrase)}\S*", "|", text)
    return [_without_numbers(stretch.split()) for stretch in text.split("|")]


def _blocks(stretches: list[list[str]], size: int) -> frozenset[int]:
    return frozenset(
        hash(tuple(stretch[start : start + size]))
        for stretch in stretches
        for start in range(0, len(stretch) - size + 1, size)
    )


def _without_numbers(text_words: list[str]) -> list[str]:
    return ["0" if _DIGIT.search(word) else word for word in text_words]
