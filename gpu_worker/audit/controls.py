"""What a vector is compared with. The bare model's answers are kept from job to job."""

import hashlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from gpu_worker.model.generation import Later, Queue, Request
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.responder import Responder

_KEPT = 5000

_answers: WeakKeyDictionary[LoadedModel, dict[bytes, str]] = WeakKeyDictionary()


class Sides:
    """The text prompt and the bare model, and the queue in which all three sides answer."""

    def __init__(self, text: Responder) -> None:
        self.text, self.bare, self.queue = text, Responder(text.runner), Queue()


def answer_texts(
    queue: Queue, responder: Responder, requests: Sequence[Request]
) -> Later[list[str]]:
    """Only answers under neither a prompt nor a vector are kept, and only by a request's hash."""
    kept = _answers.setdefault(responder.model, {}) if responder.is_bare else {}
    if len(kept) > _KEPT:
        kept.clear()
    keys = [hashlib.sha256(str(vars(request)).encode()).digest() for request in requests]
    texts = [kept.get(key) for key in keys]
    missing = [index for index, text in enumerate(texts) if text is None]
    answers = queue.add(responder, [requests[index] for index in missing])

    def collect() -> list[str]:
        for index, answer in zip(missing, answers(), strict=True):
            texts[index] = kept[keys[index]] = answer.text
        return [text or "" for text in texts]

    return collect
