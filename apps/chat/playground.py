"""Chat for a signed-in member, with a vector or with the text prompt that it was trained on."""

from dataclasses import replace

from django.http import HttpResponseBase

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.chat import gateway
from apps.chat.database import in_database
from apps.common.errors import Invalid, as_service_error
from apps.vectors.reading import read_recipe
from gpu_worker.protocol.chat import Message


async def reply(*, actor: Actor, body: bytes, text_prompt: bool = False) -> HttpResponseBase:
    """What `POST /v1/chat/completions` would answer to `body`, errors included.

    With `text_prompt`, the version's base model answers, unsteered, with the prompt as its system
    message. This is the one time that a prompt goes to an inference worker, so it is logged.
    """
    admit = _admit_with_text_prompt if text_prompt else gateway.admit
    try:
        return await gateway.answer(await in_database(lambda: admit(actor=actor, body=body)))
    except Exception as error:
        return as_service_error(error).response()


def _admit_with_text_prompt(*, actor: Actor, body: bytes) -> gateway.Admitted:
    actor.require(Role.EDITOR)
    admitted = gateway.admit(actor=actor, body=body)
    if (version := admitted.target.version) is None:
        raise Invalid("model: name a vector, whose prompt is to be compared.", param="model")
    prompt = read_recipe(actor=actor, source=version).system_prompt
    actor.record("prompt.compared", str(version))
    chat = admitted.request.chat
    messages = [Message(role="system", content=prompt), *chat.messages]
    changes = {
        "chat": chat.model_copy(update={"messages": messages}),
        "artifact": None,
        # A cache of its own: a chat key could otherwise time guesses against the cached prompt.
        "tenant": f"{actor.organisation.id}/comparison",
    }
    return replace(admitted, request=admitted.request.model_copy(update=changes))
