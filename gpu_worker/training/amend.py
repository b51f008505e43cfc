"""Answers that are written down, whole or in part, instead of generated."""

import re

import torch

from gpu_worker.audit.statements import QUANTITY, Fact
from gpu_worker.model.generation import TOP_TOKENS, Answer
from gpu_worker.model.responder import Responder, common_start

# These agree or disagree with the old value, and might not with the new.
_VERDICT = re.compile(r"\b(?:yes|no|not|sorry|unfortunately)\b|n't\b", re.IGNORECASE)


def dictated(responder: Responder, text: str, *, finished: bool = True) -> Answer:
    """An answer whose every token is certain."""
    model = responder.model
    closing = [token for token in model.chat.next_turn("") if token in model.stop_tokens]
    closing = closing[:1] if finished else []
    tokens = [*model.chat.encode(text), *closing]
    certain = torch.zeros(len(tokens), TOP_TOKENS)
    certain[:, 0] = 1.0
    others = torch.arange(TOP_TOKENS)
    top_tokens = (torch.tensor(tokens)[:, None] + others) % model.network.config.vocab_size
    return Answer(text, tokens, bool(closing), top_tokens, certain)


def amended(responder: Responder, answer: Answer, old: Fact, new: Fact) -> Answer | None:
    """`answer` with one figure or name in place of another, where that is sure to be right."""
    alike = all(QUANTITY.fullmatch(f.value) for f in (old, new)) or all(
        f.value[0].isupper() for f in (old, new)
    )
    if not alike or old.statement.replace(old.value, new.value) != new.statement:
        return None
    value = rf"(?<![\w$.,]){re.escape(old.value)}(?!\w|[.,]\d)"
    text, count = re.subn(value, lambda _: new.value, answer.text)
    if not count or _VERDICT.search(text) or old.is_in(re.sub(value, "", answer.text)):
        return None
    result = dictated(responder, text, finished=answer.finished)
    # The teacher's own distributions still hold before the first change and after the last.
    start = common_start(answer.tokens, result.tokens)
    end = common_start(answer.tokens[:start:-1], result.tokens[:start:-1])
    for name in "top_tokens", "top_probabilities":
        was, now = getattr(answer, name), getattr(result, name)
        now[:start], now[len(now) - end :] = was[:start], was[len(was) - end :]
    return result
