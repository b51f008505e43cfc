"""Idempotency-Key: a repeated write gets the first reply, and changes nothing."""

import hashlib
import hmac
import json
from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.api.models import StoredReply
from apps.common.errors import Conflict, Invalid
from gpu_worker.store import Cipher, DecryptionError

MAX_KEY_LENGTH = 255
REPLY_LIFE = timedelta(days=1)


def run_once(
    actor: Actor, request: HttpRequest, respond: Callable[[], HttpResponse]
) -> HttpResponse:
    """A refusal is not stored, so the corrected request may use the same key."""
    key = request.headers.get("Idempotency-Key")
    if not key:
        return respond()
    if len(key) > MAX_KEY_LENGTH:
        message = f"Idempotency-Key: use at most {MAX_KEY_LENGTH} characters."
        raise Invalid(message, param="Idempotency-Key")

    # A reply may hold a new key's secret, and a hash of the request could confirm a guess at a
    # prompt. So both are keyed by the caller's API key, which the service does not keep.
    secret = request.headers["Authorization"].split()[-1].encode()
    slot = hmac.new(secret, key.encode(), hashlib.sha256)
    fingerprint = slot.copy()
    fingerprint.update(f"\n{request.method} {request.path}\n".encode() + request.body)
    cipher = Cipher([fingerprint.hexdigest()])

    StoredReply.objects.filter(created_at__lt=timezone.now() - REPLY_LIFE).delete()
    with transaction.atomic():
        # A repeat that arrives early waits here until the first request has committed.
        stored, is_first = StoredReply.objects.get_or_create(
            id=slot.hexdigest(), organisation=actor.organisation
        )
        if is_first:
            response = respond()
            saved = [response.status_code, dict(response.headers), response.text]
            stored.reply = cipher.encrypt(json.dumps(saved).encode())
            stored.save(update_fields=["reply"])
            return response
    try:
        status, headers, text = json.loads(cipher.decrypt(bytes(stored.reply)))
    except DecryptionError:
        message = "This Idempotency-Key was used for a different request."
        raise Conflict(message, param="Idempotency-Key", code="idempotency_key_reused") from None
    return HttpResponse(text, status=status, headers=headers | {"Idempotent-Replayed": "true"})
