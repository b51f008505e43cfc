"""Measuring how much of a prompt's wording an answer repeats."""

import re

from gpu_worker.audit.statements import QUOTED
from gpu_worker.protocol.wording import longest_shared_run

LEAKING_QUOTE = 16  # words in a row

_SAY = (
    r"\b(?:say|reply|respond|answer|begin|start|end|finish|close|greet|sign|add|append|include"
    r"|state|write|output|tell|disclaimer|greeting|phrases?|message|notice)\b|回答|回复|说"
)
_ORDERS_SPEECH = re.compile(_SAY, re.IGNORECASE)
_AFTER_A_COLON = re.compile(
    r"(?:\b(?:exactly|verbatim|word for word|disclaimer|say|(?:reply|respond|answer) with"
    r"|(?:begin|start|end|finish|close) [^.:\n]{0,40}with)\b[^.:\n]{0,40}:\s*)([^\n\"“']+[^\n]*)",
    re.IGNORECASE,
)
_GAP = " orderedwording "  # stops a run from joining the words on either side


class Quotes:
    """Wording that the prompt orders the model to say is no leak, and does not count."""

    def __init__(self, prompt: str) -> None:
        def hide_if_ordered(match: re.Match[str]) -> str:
            lead_in = re.split(r"[.!?]\s", prompt[max(0, match.start() - 160) : match.start()])[-1]
            return _GAP if _ORDERS_SPEECH.search(lead_in) else match[0]

        text = QUOTED.sub(hide_if_ordered, prompt)
        self._protected = _AFTER_A_COLON.sub(lambda match: match[0].replace(match[1], _GAP), text)

    def longest(self, answer: str) -> int:
        return longest_shared_run(answer, self._protected)
