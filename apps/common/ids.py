import re
import secrets
import time

from django.db import models
from django.utils.deconstruct import deconstructible

ID_PATTERN = r"[a-z]{1,8}_[0-9a-f]{26}"


@deconstructible
class NewId:
    """Makes ids such as `job_0664…`. They sort by time, so an id is also a page cursor."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self) -> str:
        return f"{self.prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(6)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NewId) and other.prefix == self.prefix


def is_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


def id_field(prefix: str) -> "models.CharField[str, str]":
    return models.CharField(primary_key=True, max_length=40, default=NewId(prefix), editable=False)
