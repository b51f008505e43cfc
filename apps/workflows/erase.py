"""Erasing vectors and organisations, with all that they have in the object store."""

import logging
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.accounts.actors import Actor
from apps.accounts.models import Organisation, Role, User
from apps.jobs.models import ACTIVE, Job
from apps.vectors.models import LooseObject, Vector, Version
from apps.vectors.reading import lock_vector
from apps.vectors.storage import discard, object_store
from apps.workflows.submit import cancel_active_jobs, require_match
from gpu_worker.store import ArtifactStore, StoreUnavailable

# What one request or one sweep deletes. Later sweeps take the rest.
_OBJECTS_AT_ONCE = 200

logger = logging.getLogger(__name__)


@transaction.atomic
def delete_vector(*, actor: Actor, name: str, if_match: str | None = None) -> None:
    vector = lock_vector(actor=actor, name=name)
    require_match(vector, if_match)
    keys = _erase(vector)
    actor.record("vector.deleted", name)
    transaction.on_commit(lambda: delete_loose_objects(keys))


@transaction.atomic
def delete_organisation(*, actor: Actor) -> None:
    """Members who belong to no other organisation lose their accounts too."""
    actor.require(Role.OWNER)
    organisation = actor.organisation
    organisation.lock()
    for vector in organisation.vectors.select_for_update(no_key=True):
        _erase(vector)
    members = list(organisation.memberships.values_list("user", flat=True))
    # The full lock keeps new rows, such as usage, from referring to it in the meantime.
    Organisation.objects.select_for_update().filter(pk=organisation.pk).first()
    logger.info("Erasing the organisation %s.", organisation.pk)
    organisation.delete()
    User.objects.filter(pk__in=members, memberships=None, is_staff=False).delete()
    transaction.on_commit(delete_loose_objects)


def delete_loose_objects(keys: Iterable[str] | None = None) -> None:
    """Delete the objects, among `keys` or all, that no row refers to and nobody is writing."""
    settled = LooseObject.objects.filter(Q(uploads=0) | Q(uploads_expire_at__lt=timezone.now()))
    if keys is None:
        keys = settled.order_by("noted_at").values_list("key", flat=True)[:_OBJECTS_AT_ONCE]
    try:
        for key in list(keys)[:_OBJECTS_AT_ONCE]:
            with transaction.atomic():
                # The lock keeps a worker from writing the same artifact while it is deleted.
                if loose := settled.select_for_update(skip_locked=True).filter(key=key).first():
                    if not _in_use(key):
                        object_store().delete(key)
                    loose.delete()
    except StoreUnavailable:
        logger.warning("The object store is unavailable, so erasure waits for the next sweep.")


def _erase(vector: Vector) -> list[str]:
    keys = list(vector.jobs.exclude(checkpoint_key="").values_list("checkpoint_key", flat=True))
    # Cancelling first makes a running worker's writes wait, and then fail their fence.
    cancel_active_jobs(vector, code="deleted", message="Its vector was deleted.")
    for digest, data_key in vector.versions.values_list("artifact_digest", "training_data_key"):
        keys += [ArtifactStore.PREFIX + digest, data_key]
    discard(keys)
    vector.delete()
    return keys


def _in_use(key: str) -> bool:
    # Equal prompts can give equal artifacts, so another vector may share this one.
    digest = key.removeprefix(ArtifactStore.PREFIX)
    return (
        Version.objects.filter(Q(artifact_digest=digest) | Q(training_data_key=key)).exists()
        or Job.objects.filter(status__in=ACTIVE, checkpoint_key=key).exists()
    )
