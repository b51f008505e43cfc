"""From the `model` of a chat request to the version that serves it."""

import re
from dataclasses import dataclass

from django.db.models import F

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import NotFound
from apps.common.inputs import LABEL_PATTERN, NAME_PATTERN
from apps.common.queries import one_or_none
from apps.vectors.catalogue import list_base_models
from apps.vectors.models import BaseModelEntry, Version
from apps.vectors.reading import visible_vectors

_MODEL = re.compile(
    rf"(?P<name>{NAME_PATTERN})(@(?P<number>[0-9]{{1,9}})|@(?P<label>{LABEL_PATTERN}))?"
)
# Built once: every chat request waits for these.
_VERSIONS = Version.objects.select_related("vector", "base_model")
_LIVE_VERSIONS = _VERSIONS.filter(vector__live_version=F("pk"))


@dataclass(frozen=True)
class Target:
    base_model: BaseModelEntry
    version: Version | None  # None is plain, unsteered chat

    @property
    def name(self) -> str:
        """What a reply gives as its `model`: `name@3`, or the base model's id."""
        return str(self.version) if self.version else self.base_model.model_id


def resolve_target(*, actor: Actor, model: str) -> Target:
    """`model` is `name`, `name@3`, `name@label` or a base model's id. A version takes one query."""
    match = _MODEL.fullmatch(model)
    allowed = actor.vector_names
    if match and (allowed is None or match["name"] in allowed):
        version = _find_version(actor, match)
        if version and (version.open_to_chat_keys or actor.has(Role.EDITOR)):
            return Target(version.base_model, version)
        if visible_vectors(actor).filter(name=match["name"]).exists():
            raise _not_found(_why_no_version(match))
    if allowed is None and model.isprintable():
        entry = list_base_models().filter(model_id=model).first()
        if entry:
            return Target(entry, None)
    raise _not_found(f"The model {model!a} does not exist, or this key may not use it.")


def _find_version(actor: Actor, match: re.Match[str]) -> Version | None:
    if match["number"]:
        versions = _VERSIONS.filter(number=match["number"])
    elif match["label"]:
        versions = _VERSIONS.filter(labels__vector=F("vector"), labels__name=match["label"])
    else:
        versions = _LIVE_VERSIONS
    return one_or_none(
        versions.filter(vector__organisation=actor.organisation.pk, vector__name=match["name"])
    )


def _why_no_version(match: re.Match[str]) -> str:
    if match["number"] or match["label"]:
        return f"{match[0]} does not exist, or has not been released to chat keys."
    return f"{match[0]} has no live version yet. Wait for its job, or promote a version."


def _not_found(message: str) -> NotFound:
    return NotFound(message, param="model", code="model_not_found")
