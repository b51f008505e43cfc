"""Random tokens that are shown once. They cannot be guessed, so a fast hash is enough."""

import hashlib
import secrets


def new_token(prefix: str) -> str:
    return f"{prefix}{secrets.token_hex(24)}"


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
