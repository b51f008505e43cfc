"""What a key may give as a chat request's `model`."""

from datetime import datetime
from typing import NamedTuple

from apps.accounts.actors import Actor
from apps.vectors.catalogue import list_base_models
from apps.vectors.reading import visible_vectors
from apps.vectors.resolution import resolve_target

OPERATOR = "system"  # as OpenAI names the owner of its own models


class ChatModel(NamedTuple):
    id: str
    created_at: datetime
    owned_by: str


def list_models(*, actor: Actor, after: str | None, limit: int) -> tuple[list[ChatModel], bool]:
    """A page of the base models and then the live vectors, and whether more follow."""
    entries = list_base_models() if actor.vector_names is None else []
    models = [ChatModel(entry.model_id, entry.created_at, OPERATOR) for entry in entries]
    vectors = visible_vectors(actor).exclude(live_version=None).order_by("name")
    if after in (ids := [model.id for model in models]):
        models = models[ids.index(after) + 1 :]
    elif after is not None:
        models, vectors = [], vectors.filter(name__gt=after)
    for name, created_at in vectors.values_list("name", "created_at")[: limit + 1]:
        models.append(ChatModel(name, created_at, actor.organisation.id))
    return models[:limit], len(models) > limit


def get_model(*, actor: Actor, model: str) -> ChatModel:
    target = resolve_target(actor=actor, model=model)
    if target.version:
        return ChatModel(model, target.version.vector.created_at, actor.organisation.id)
    return ChatModel(model, target.base_model.created_at, OPERATOR)
