"""Model fields that are encrypted with the prompt keys. `rotate_keys` finds them by class."""

import json
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.db import models

from gpu_worker.store import Cipher

_cipher = lru_cache(maxsize=4)(Cipher)


def prompt_cipher() -> Cipher:
    return _cipher(tuple(settings.PROMPT_KEYS))


def artifact_cipher() -> Cipher:
    return _cipher(tuple(settings.ARTIFACT_KEYS))


class EncryptedField(models.Field):
    """Holds text, or any other JSON value. It cannot be searched, and no form shows it."""

    empty_strings_allowed = False

    def __init__(self, **options: Any) -> None:
        options["editable"] = False
        super().__init__(**options)

    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_prep_value(self, value: object) -> bytes:
        return prompt_cipher().encrypt(json.dumps(value, ensure_ascii=False).encode())

    def from_db_value(self, value: bytes | None, *context: object) -> Any:
        # None comes only from an outer join that found no row.
        return None if value is None else json.loads(prompt_cipher().decrypt(value))
