"""Where settings come from: `SYSVEC_*` variables and, in embedded mode, the data folder."""

import fcntl
import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from gpu_worker.store import MIN_KEY_LENGTH, generate_key

SECRETS = ("SECRET_KEY", "PROMPT_KEYS", "ARTIFACT_KEYS", "WORKER_TOKEN")
SERVICES = ("DATABASE_URL", "BROKER_URL", "STORE_URL")

_MIN_DISTINCT_CHARACTERS = 10
_PLACEHOLDERS = ("changeme", "change-me", "change_me", "example", "insecure", "replace")

Number = TypeVar("Number", int, float)


def required_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Each of SECRETS and SERVICES. A variable wins over the embedded mode's default."""
    values = {}
    if folder := environ.get("SYSVEC_DATA_DIR"):
        values = _embedded_defaults(Path(folder).resolve())
    for name in SECRETS + SERVICES:
        if value := environ.get(f"SYSVEC_{name}"):
            values[name] = value
    if missing := [f"SYSVEC_{name}" for name in SECRETS + SERVICES if name not in values]:
        raise ImproperlyConfigured(
            f"Production mode needs {', '.join(missing)}."
            " For embedded mode, give --data or set SYSVEC_DATA_DIR."
        )
    _refuse_weak_secrets(values)
    return values


def split_keys(value: str) -> list[str]:
    return [key.strip() for key in value.split(",")]


def number(name: str, default: Number, *, least: float) -> Number:
    """The variable's value, of the same type as `default`."""
    text = os.environ.get(name)
    with suppress(ValueError):
        if least <= (value := type(default)(text or default)) < math.inf:
            return value
    kind = "a whole number" if isinstance(default, int) else "a number"
    raise ImproperlyConfigured(f"{name} must be {kind}, {least:g} or more, not {text!r}.")


def public_url() -> str:
    url = os.environ.get("SYSVEC_PUBLIC_URL", "").rstrip("/")
    # Without a scheme, cookies would lose their Secure flag and links would not open.
    if url and not is_web_address(url):
        raise ImproperlyConfigured("SYSVEC_PUBLIC_URL must start with https:// or http://.")
    return url


def is_web_address(url: str) -> bool:
    return re.fullmatch(r"https?://[^\s/]\S*", url) is not None


def _embedded_defaults(folder: Path) -> dict[str, str]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return _stored_secrets(folder / "secrets.json") | {
        "DATABASE_URL": "sqlite://",
        "BROKER_URL": "folder://localhost",
        "STORE_URL": str(folder / "store"),
    }


def _stored_secrets(path: Path) -> dict[str, str]:
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        # Processes that start together must end up with the same keys.
        fcntl.flock(file, fcntl.LOCK_EX)
        if text := file.read():
            return json.loads(text)
        made = {name: generate_key() for name in SECRETS}
        json.dump(made, file, indent=2)
        file.flush()
        os.fsync(file.fileno())
        return made


def _refuse_weak_secrets(values: dict[str, str]) -> None:
    seen: dict[str, str] = {}
    for name in SECRETS:
        for key in split_keys(values[name]) if name.endswith("KEYS") else [values[name]]:
            if (
                len(key) < MIN_KEY_LENGTH
                or len(set(key)) < _MIN_DISTINCT_CHARACTERS
                or any(word in key.lower() for word in _PLACEHOLDERS)
            ):
                raise ImproperlyConfigured(
                    f"SYSVEC_{name} is short or a placeholder. Give at least {MIN_KEY_LENGTH}"
                    " random characters, such as the output of `openssl rand -hex 32`."
                )
            # Inference workers hold two of the secrets, and must not be able to read prompts.
            if seen.setdefault(key, name) != name:
                raise ImproperlyConfigured(f"SYSVEC_{name} must differ from SYSVEC_{seen[key]}.")
