"""Turning tokens into text as they arrive, without showing anything that may be taken back."""

from collections.abc import Sequence

from tokenizers import Tokenizer


class Detokenizer:
    """Holds back a character until its last byte has come."""

    def __init__(self, tokenizer: Tokenizer, keep_control_tokens: bool = False) -> None:
        self._tokenizer, self._skip = tokenizer, not keep_control_tokens
        # The window starts with the last tokens shown, as they decide a leading space.
        self._window: list[int] = []
        self._shown_tokens = self._shown_length = 0

    def push(self, token: int) -> str:
        self._window.append(token)
        text = self.rest()
        if not text or text.endswith("\N{REPLACEMENT CHARACTER}"):
            return ""
        del self._window[: self._shown_tokens]
        self._shown_tokens, self._shown_length = len(self._window), len(self._decode())
        return text

    def rest(self) -> str:
        return self._decode()[self._shown_length :]

    def _decode(self) -> str:
        return self._tokenizer.decode(self._window, skip_special_tokens=self._skip)


class StopFilter:
    """Holds back text that may be the start of a stop string, and ends before the first."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = [stop for stop in stops if stop]
        self._held = ""
        self.stopped = False

    def push(self, text: str, final: bool = False) -> str:
        text = self._held + text
        if found := [start for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.stopped = True
            return text[: min(found)]
        safe = len(text) if final else self._safe_length(text)
        self._held = text[safe:]
        return text[:safe]

    def _safe_length(self, text: str) -> int:
        for start in range(len(text)):
            if any(stop.startswith(text[start:]) for stop in self._stops):
                return start
        return len(text)
