"""Encryption at rest, and the folder or S3 bucket that holds artifacts and training data."""

import hashlib
import os
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from gpu_worker.protocol.errors import ArtifactError, WorkerError

MIN_KEY_LENGTH = 32

_FORMAT = b"\x01"
_KEY_ID_BYTES = 8
_HEADER_BYTES = len(_FORMAT) + _KEY_ID_BYTES
_NONCE_BYTES = 12
_OBJECT_KEY = re.compile(r"[\w-][\w.-]*(/[\w-][\w.-]*)*", re.ASCII)


class DecryptionError(WorkerError):
    """The data is damaged, or none of the configured keys encrypted it."""


class StoreUnavailable(Exception):
    """The store cannot be reached or written just now. Trying again may work."""


def generate_key() -> str:
    return secrets.token_urlsafe(32)


class Cipher:
    """AES-256-GCM. Encrypts with the first key, and decrypts with whichever was used.

    A message is: format (1 byte), key id (8), nonce (12), ciphertext, tag (16).
    """

    def __init__(self, keys: Sequence[str]) -> None:
        if not keys or any(len(key) < MIN_KEY_LENGTH for key in keys):
            raise ValueError(f"Give one or more keys of at least {MIN_KEY_LENGTH} characters.")
        self._by_header: dict[bytes, AESGCM] = {}
        for key in keys:
            derived = HKDF(SHA256(), _KEY_ID_BYTES + 32, None, b"sysvec").derive(key.encode())
            self._by_header[_FORMAT + derived[:_KEY_ID_BYTES]] = AESGCM(derived[_KEY_ID_BYTES:])
        self._header = next(iter(self._by_header))

    def encrypt(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        aes = self._by_header[self._header]
        return self._header + nonce + aes.encrypt(nonce, data, self._header)

    def decrypt(self, message: bytes) -> bytes:
        header, body = bytes(message[:_HEADER_BYTES]), memoryview(message)[_HEADER_BYTES:]
        if header not in self._by_header:
            raise DecryptionError("None of the configured keys encrypted this data.")
        try:
            return self._by_header[header].decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], header)
        except (InvalidTag, ValueError):
            raise DecryptionError("The encrypted data is damaged.") from None

    def is_current(self, message: bytes) -> bool:
        """Whether the newest key encrypted `message`, so that a rotation can pass it by."""
        return bytes(message[:_HEADER_BYTES]) == self._header


class Store(Protocol):
    """Bytes by slash-separated key. Any method may raise `StoreUnavailable`."""

    def put(self, key: str, data: bytes) -> None:
        """Readers see the old object or the whole new one, never a part."""

    def get(self, key: str) -> bytes | None:
        """None if there is no such object."""

    def delete(self, key: str) -> None:
        """Deleting a missing object is no error."""

    def check(self) -> None:
        """Return only if the store answers."""

    def list(self, prefix: str = "") -> Iterator[str]:
        """The keys that start with `prefix`."""


def open_store(url: str) -> Store:
    """`url` is a folder, or `s3://bucket/prefix` with boto3's usual `AWS_*` variables."""
    parts = urlsplit(url)
    if parts.scheme == "s3" and parts.netloc:
        return S3Store(parts.netloc, parts.path.strip("/"))
    if "://" in url or not url:
        raise ValueError("The store must be a folder or s3://bucket/prefix.")
    return FolderStore(Path(url))


def _checked(key: str) -> str:
    if not _OBJECT_KEY.fullmatch(key):
        raise ValueError(f"{key!r} is not an object key.")
    return key


@contextmanager
def _unavailable_on(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise StoreUnavailable(f"The object store failed: {error}") from error


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    def put(self, key: str, data: bytes) -> None:
        path = self._root / _checked(key)
        with _unavailable_on(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, partial = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
            try:
                with open(descriptor, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(descriptor)
                os.replace(partial, path)
            finally:
                Path(partial).unlink(missing_ok=True)
            # The database is about to point at this name, so the name must survive a power cut.
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def get(self, key: str) -> bytes | None:
        with _unavailable_on(OSError):
            try:
                return (self._root / _checked(key)).read_bytes()
            except FileNotFoundError:
                return None

    def delete(self, key: str) -> None:
        path = self._root / _checked(key)
        with _unavailable_on(OSError):
            # A killed writer leaves its partial file, which an erasure must not miss.
            for file in [path, *path.parent.glob(f".{path.name}.????????")]:
                file.unlink(missing_ok=True)

    def check(self) -> None:
        with _unavailable_on(OSError):
            self._root.mkdir(parents=True, exist_ok=True)

    def list(self, prefix: str = "") -> Iterator[str]:
        with _unavailable_on(OSError):
            for path in sorted((self._root / prefix.rpartition("/")[0]).rglob("[!.]*")):
                key = path.relative_to(self._root).as_posix()
                if key.startswith(prefix) and path.is_file():
                    yield key


class S3Store:
    def __init__(self, bucket: str, prefix: str) -> None:
        # Imported here because boto3 is slow to load, and the embedded mode never needs it.
        import boto3
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError, ClientError

        self._bucket = bucket
        self._prefix = f"{prefix}/" if prefix else ""
        self._errors = (BotoCoreError, ClientError)
        config = Config(
            connect_timeout=5,
            read_timeout=60,
            retries={"mode": "standard", "total_max_attempts": 3},
            # Some S3 servers reject boto3's default checksums; the cipher's tag does their job.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        self._client = boto3.Session().client("s3", config=config)

    def put(self, key: str, data: bytes) -> None:
        with _unavailable_on(*self._errors):
            self._client.put_object(**self._address(key), Body=data)

    def get(self, key: str) -> bytes | None:
        with _unavailable_on(*self._errors):
            try:
                return self._client.get_object(**self._address(key))["Body"].read()
            except self._client.exceptions.NoSuchKey:
                return None

    def delete(self, key: str) -> None:
        with _unavailable_on(*self._errors):
            self._client.delete_object(**self._address(key))

    def check(self) -> None:
        with _unavailable_on(*self._errors):
            self._client.head_bucket(Bucket=self._bucket)

    def list(self, prefix: str = "") -> Iterator[str]:
        paginator = self._client.get_paginator("list_objects_v2")
        with _unavailable_on(*self._errors):
            for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
                for item in page.get("Contents", []):
                    yield item["Key"].removeprefix(self._prefix)

    def _address(self, key: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + _checked(key)}


class ArtifactStore:
    """Artifacts, encrypted, each under the SHA-256 of its plain bytes."""

    PREFIX = "artifacts/"

    def __init__(self, store: Store, cipher: Cipher) -> None:
        self._store = store
        self._cipher = cipher

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        self._store.put(self.PREFIX + digest, self._cipher.encrypt(data))
        return digest

    def get(self, digest: str) -> bytes:
        message = self._store.get(self.PREFIX + digest)
        if message is None:
            raise ArtifactError(f"The artifact {digest} is missing from the store.")
        try:
            data = self._cipher.decrypt(message)
        except DecryptionError as error:
            raise ArtifactError(f"The artifact {digest} cannot be read. {error}") from None
        if hashlib.sha256(data).hexdigest() != digest:
            raise ArtifactError(f"The artifact {digest} does not match its hash.")
        return data

    def delete(self, digest: str) -> None:
        self._store.delete(self.PREFIX + digest)

    def digests(self) -> Iterator[str]:
        return (key.removeprefix(self.PREFIX) for key in self._store.list(self.PREFIX))
