"""The object store, and the ledger that keeps it in step with the database.

A key goes into the ledger before its object is written and when its row is deleted, so a crash
at any point leaves no object that the sweeper does not know of.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from apps.common.encryption import artifact_cipher, prompt_cipher
from apps.vectors.models import LooseObject
from gpu_worker.store import ArtifactStore, Store, open_store

TRAINING_DATA = "training-data/"
CHECKPOINTS = "checkpoints/"

# After this long, a writer that never reported back is taken to be dead.
UPLOAD_LIMIT = timedelta(hours=1)

_open_store = lru_cache(maxsize=4)(open_store)


def object_store() -> Store:
    return _open_store(settings.STORE_URL)


def artifact_store() -> ArtifactStore:
    return ArtifactStore(object_store(), artifact_cipher())


def put_private(key: str, data: bytes) -> None:
    """For training data and checkpoints, which inference workers must not be able to read."""
    object_store().put(key, prompt_cipher().encrypt(data))


def get_private(key: str) -> bytes | None:
    message = object_store().get(key)
    return None if message is None else prompt_cipher().decrypt(message)


@contextmanager
def uploading(*keys: str) -> Iterator[None]:
    """Write the objects and their rows inside this. One left without a row is then deleted."""
    for key in keys:
        with transaction.atomic():
            # This waits for a sweeper that is deleting the same key.
            loose, _ = LooseObject.objects.select_for_update().get_or_create(key=key)
            loose.uploads += 1
            loose.uploads_expire_at = timezone.now() + UPLOAD_LIMIT
            loose.save()
    try:
        yield
    finally:
        LooseObject.objects.filter(key__in=keys, uploads__gt=0).update(uploads=F("uploads") - 1)


def discard(keys: Iterable[str]) -> None:
    """Have these objects deleted, unless some row still refers to them."""
    # An update, unlike ignoring the conflict, waits for a sweeper that is dropping the same row.
    LooseObject.objects.bulk_create(
        [LooseObject(key=key) for key in sorted(set(keys)) if key],
        update_conflicts=True,
        unique_fields=["key"],
        update_fields=["noted_at"],
    )
