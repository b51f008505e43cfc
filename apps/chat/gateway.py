"""From a chat request to its answer: admit it, pass it to a worker, and count what it used."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import lru_cache, partial

from django.db import DatabaseError
from django.http import HttpResponse, HttpResponseBase

from apps.accounts.actors import Actor
from apps.chat import streams, usage, worker
from apps.chat.database import in_database
from apps.chat.guard import Fingerprint
from apps.chat.limits import Limits
from apps.common.errors import Invalid, NotFound, ServiceError
from apps.vectors.models import Findings, Version
from apps.vectors.resolution import Target, resolve_target
from gpu_worker.protocol.chat import ChatError, ChatRequest, parse_chat_request
from gpu_worker.protocol.inference import WorkerRequest

logger = logging.getLogger(__name__)

VERSION_HEADER = "x-sysvec-version"
_CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True, repr=False)
class Admitted:
    """A request that may go to a worker. It is tied to one version from here on."""

    actor: Actor
    target: Target
    request: WorkerRequest
    reserved_tokens: int
    headers: dict[str, str]


def admit(*, actor: Actor, body: bytes) -> Admitted:
    try:
        chat = parse_chat_request(body)
    except ChatError as error:
        raise worker.Refusal(error.body()["error"], error.status) from None
    target = resolve_target(actor=actor, model=chat.model)
    limits = Limits.of(actor)
    reserved = _estimate_tokens(chat, target.base_model.context_length)
    # Reserved before the guard speaks, so that guessing at a prompt spends the key's limits.
    headers = limits.reserve(reserved)
    if version := target.version:
        _refuse_repeated_prompt(chat, version)
        headers[VERSION_HEADER] = target.name
    request = WorkerRequest(
        chat=chat.model_copy(update={"model": target.name}),
        base_model=target.base_model.ref,
        tenant=actor.organisation.id,
        artifact=version.artifact_digest if version else None,
    )
    return Admitted(actor, target, request, reserved, headers)


async def answer(admitted: Admitted) -> HttpResponseBase:
    """The worker's answer as JSON, or as server-sent events if the request asks for a stream."""
    settle = partial(_settle, admitted)
    try:
        async with AsyncExitStack() as call:
            url = admitted.target.base_model.inference_url
            response = await call.enter_async_context(worker.call(url, admitted.request))
            if admitted.request.chat.stream:
                events = streams.relay(response, call.pop_all(), settle)
                return streams.EventStream(events, admitted.headers)
            content = await response.read()
    except ServiceError as error:
        await settle(0, 0)
        error.headers |= admitted.headers
        raise
    used = json.loads(content)["usage"]
    await settle(used["prompt_tokens"], used["completion_tokens"])
    return HttpResponse(content, "application/json", headers=admitted.headers)


async def _settle(admitted: Admitted, prompt_tokens: int, completion_tokens: int) -> None:
    actor, target = admitted.actor, admitted.target

    # No transaction: all of a key's requests share these rows, and would queue for their locks.
    def count() -> None:
        if prompt_tokens:
            usage.record(
                actor=actor,
                vector_name=target.version.vector.name if target.version else target.name,
                prompt_tokens=prompt_tokens,
                completion_tokens=completion_tokens,
            )
        Limits.of(actor).correct(prompt_tokens + completion_tokens - admitted.reserved_tokens)

    try:
        # Hanging up at this moment must not make the answer free.
        await asyncio.shield(in_database(count))
    except DatabaseError as error:
        logger.error("The usage of %s was not counted: %s", actor.name, type(error).__name__)


def _estimate_tokens(chat: ChatRequest, context_length: int) -> int:
    characters = sum(len(message.content or "") for message in chat.messages)
    prompt = min(characters // _CHARACTERS_PER_TOKEN, context_length)
    return prompt + chat.n * min(chat.token_limit or 0, context_length - prompt)


def _refuse_repeated_prompt(chat: ChatRequest, version: Version) -> None:
    texts = [message.content or "" for message in chat.messages if message.role == "system"]
    if not texts:
        return
    fingerprint = _fingerprint(version.recipe_id, version.pk, version.vector.recipe_id)
    if fingerprint.is_repeated_in("\n".join(texts)):
        raise Invalid(
            f"Remove your old system prompt from the system and developer messages. {version} "
            "already follows it, and text that is sent to the model can be extracted from it. "
            "Keep only what the vector does not know, such as details of the current user.",
            param="messages",
            code="system_prompt_repeated",
        )


@lru_cache(maxsize=1024)
def _fingerprint(recipe_id: str, version_id: int, newest_recipe_id: str) -> Fingerprint:
    """Recipes never change, but a newer one may mark more secrets: so its id is in the key."""
    found = (
        Findings.objects.filter(version=version_id, version__recipe=recipe_id)
        .values_list(
            "version__recipe__system_prompt",
            "version__recipe__secrets",
            "version__vector__recipe__secrets",
            "withheld",
            "known_secrets",
        )
        .first()
    )
    if found is None:
        raise NotFound("The vector has just been deleted.", param="model", code="model_not_found")
    prompt, *secrets = found
    return Fingerprint.of(prompt, {secret for listed in secrets for secret in listed})
