"""Deciding which versions serve: promotion, rollback and labels."""

from django.db import transaction

from apps.accounts.actors import Actor
from apps.common.errors import Conflict, NotFound, QuotaExceeded
from apps.common.inputs import Input, LabelName, parse
from apps.jobs.models import Kind, Status
from apps.vectors.models import Label, Version
from apps.vectors.reading import get_version, lock_vector
from apps.workflows.events import announce_version

MAX_LABELS = 20


class _NewLabel(Input):
    label: LabelName


@transaction.atomic
def promote_version(*, actor: Actor, name: str, number: int, override: bool = False) -> Version:
    """Make a version live. One that may leak needs `override`."""
    version = get_version(lock_vector(actor=actor, name=name), number)
    if not version.is_live:
        _make_live(actor, version, override=override)
        _outrank_retraining(version)
    return version


@transaction.atomic
def roll_back(*, actor: Actor, name: str, override: bool = False) -> Version:
    """Go back to the version that the live one replaced. Doing it again goes further back."""
    vector = lock_vector(actor=actor, name=name)
    live = vector.live_version
    if live is None or live.replaced_number is None:
        raise Conflict(f"{name} has no earlier live version.", code="no_earlier_version")
    version = get_version(vector, live.replaced_number)
    _switch(actor, version, "version.rolled_back", override)
    _outrank_retraining(version)
    return version


@transaction.atomic
def set_label(*, actor: Actor, name: str, label: str, number: int, override: bool = False) -> Label:
    """Point `name@label` at a version, which releases that version to chat keys."""
    vector = lock_vector(actor=actor, name=name)
    label = parse(_NewLabel, {"label": label}).label
    version = get_version(vector, number)
    if vector.labels.exclude(name=label).count() >= MAX_LABELS:
        raise QuotaExceeded(f"A vector may have {MAX_LABELS} labels. Remove one first.")
    _release(actor, version, override)
    return _point(actor, label, version)


@transaction.atomic
def remove_label(*, actor: Actor, name: str, label: str) -> None:
    removed, _ = lock_vector(actor=actor, name=name).labels.filter(name=label).delete()
    if not removed:
        raise NotFound(f"{name} has no label {label}.")
    actor.record("label.removed", name, label=label)


def go_live(version: Version) -> None:
    """For a job's new version. One that an upgrade made of the live prompt takes its labels too."""
    actor, old = Actor.system(version.vector.organisation), version.vector.live_version
    _make_live(actor, version)
    if old and old.recipe_id == version.recipe_id:
        for label in old.labels.all():
            _point(actor, label.name, version)


def _make_live(actor: Actor, version: Version, *, override: bool = False) -> None:
    """The caller holds the lock on the version's vector."""
    live = version.vector.live_version
    version.replaced_number = live.number if live else None
    _switch(actor, version, "version.promoted", override)


def _point(actor: Actor, label: str, version: Version) -> Label:
    actor.record("label.set", str(version), label=label)
    return version.vector.labels.update_or_create(name=label, defaults={"version": version})[0]


def _outrank_retraining(chosen: Version) -> None:
    """An upgrade of the prompt just replaced must not bring it back, even if it is retried."""
    retraining = chosen.vector.jobs.filter(kind=Kind.RETRAIN).exclude(status=Status.SUCCEEDED)
    retraining.exclude(recipe=chosen.recipe_id).update(promote=False)


def _switch(actor: Actor, version: Version, action: str, override: bool) -> None:
    _release(actor, version, override)
    version.vector.live_version = version
    version.vector.save(update_fields=["live_version", "updated_at"])
    actor.record(action, str(version))
    announce_version(version, "version.promoted")


def _release(actor: Actor, version: Version, override: bool) -> None:
    """The only way by which a version comes to be open to chat keys."""
    if version.needs_override:
        reasons = [reason["message"] for reason in version.hold_reasons if reason["kind"] == "leak"]
        if not override:
            raise Conflict(
                f"{version} may leak. {' '.join(reasons)} To release it even so, set override.",
                param="override",
                code="leak_override_required",
            )
        version.leak_overridden = True
        actor.record("version.leak_overridden", str(version), reasons=reasons)
    version.released = True
    version.save(update_fields=["released", "leak_overridden", "replaced_number"])
