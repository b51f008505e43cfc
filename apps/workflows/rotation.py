"""Encrypting everything again with the newest keys, while the service runs."""

from collections.abc import Iterator

from django.apps import apps
from django.db import models, transaction
from django.db.models import ExpressionWrapper, F

from apps.common.encryption import EncryptedField, artifact_cipher, prompt_cipher
from apps.vectors.storage import CHECKPOINTS, TRAINING_DATA, object_store, uploading
from gpu_worker.store import ArtifactStore, Cipher, DecryptionError

_ROWS_AT_ONCE = 50


def rotate_keys() -> Iterator[tuple[str, str]]:
    """Yield each value and object's place, and "rotated", "current" or "unreadable".

    It is safe to stop and run again. Once none is rotated or unreadable, the old keys may go.
    """
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, EncryptedField):
                yield from _rotate_column(model, field.name)
    for prefix in (ArtifactStore.PREFIX, TRAINING_DATA, CHECKPOINTS):
        for key in object_store().list(prefix):
            yield from _rotate_object(key)


def _rotate_column(model: type[models.Model], column: str) -> Iterator[tuple[str, str]]:
    cipher = prompt_cipher()
    rows = model._base_manager.annotate(raw=ExpressionWrapper(F(column), models.BinaryField()))
    keys = list(rows.values_list("pk", flat=True))
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        outcomes = []
        with transaction.atomic():
            batch = rows.filter(pk__in=keys[start : start + _ROWS_AT_ONCE])
            for pk, raw in batch.select_for_update(no_key=True).values_list("pk", "raw"):
                outcome, message = _encrypt_again(cipher, bytes(raw))
                if message:
                    value = models.Value(message, models.BinaryField())
                    model._base_manager.filter(pk=pk).update(**{column: value})
                outcomes.append((f"{model._meta.label}.{column} of {pk}", outcome))
        yield from outcomes


def _rotate_object(key: str) -> Iterator[tuple[str, str]]:
    cipher = artifact_cipher() if key.startswith(ArtifactStore.PREFIX) else prompt_cipher()
    store = object_store()
    # If its vector is erased meanwhile, the copy that is written back is deleted in turn.
    with uploading(key):
        if (old := store.get(key)) is None:
            return
        outcome, message = _encrypt_again(cipher, old)
        if message:
            store.put(key, message)
    yield key, outcome


def _encrypt_again(cipher: Cipher, message: bytes) -> tuple[str, bytes | None]:
    if cipher.is_current(message):
        return "current", None
    try:
        return "rotated", cipher.encrypt(cipher.decrypt(message))
    except DecryptionError:
        return "unreadable", None
