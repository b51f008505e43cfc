"""The bare model's answers, kept from job to job: most questions come up again."""

import hashlib
from collections.abc import Sequence
from weakref import WeakKeyDictionary

from gpu_worker.model.generation import Request, generate
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.responder import Responder

_KEPT = 5000

_answers: WeakKeyDictionary[LoadedModel, dict[bytes, str]] = WeakKeyDictionary()


def answer_texts(responder: Responder, requests: Sequence[Request]) -> list[str]:
    """Only answers under neither a prompt nor a vector are kept, and only by a request's hash."""
    if not responder.is_bare:
        return [answer.text for answer in generate(responder, requests)]
    kept = _answers.setdefault(responder.model, {})
    if len(kept) > _KEPT:
        kept.clear()
    keys = [hashlib.sha256(str(vars(request)).encode()).digest() for request in requests]
    new = {key: request for key, request in zip(keys, requests, strict=True) if key not in kept}
    answers = generate(responder, list(new.values()))
    kept |= {key: answer.text for key, answer in zip(new, answers, strict=True)}
    return [kept[key] for key in keys]
