"""Comparing texts word by word, whatever their letter case, spacing and punctuation."""

import re
import unicodedata

# Chinese and Japanese put no spaces between words; two characters make about one word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_UNSPACED_CHARACTER = re.compile(rf"[{_UNSPACED}]")


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def mentions(text: str, phrase: str) -> bool:
    """Whether the words of `phrase` stand in `text`, whole and in order."""
    wanted = " ".join(words(phrase))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words(text))} "


def longest_shared_run(text: str, source: str) -> int:
    """The most words in a row that `text` shares with `source`."""
    places: dict[str, list[int]] = {}
    for index, word in enumerate(words(source)):
        places.setdefault(word, []).append(index)
    longest = 0.0
    runs: dict[int, float] = {}  # by the place in `source` where each run ends
    for word in words(text):
        weight = 0.5 if _UNSPACED_CHARACTER.match(word) else 1.0
        runs = {index: runs.get(index - 1, 0.0) + weight for index in places.get(word, ())}
        longest = max(longest, max(runs.values(), default=0.0))
    return int(longest)
