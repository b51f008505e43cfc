"""The two clients."""

import os
from typing import Any, Self

import httpx2

from sysvec._modes import Async, Bound, Mode, Sync
from sysvec._session import AsyncSession, BlockingSession, Session
from sysvec.chat import Chat
from sysvec.errors import SysVecError
from sysvec.jobs import Jobs
from sysvec.keys import Keys
from sysvec.models import BaseModels, Models
from sysvec.organisation import OwnOrganisation
from sysvec.usage import Usage
from sysvec.vectors import Vectors
from sysvec.versions import Versions
from sysvec.webhooks import Webhooks

DEFAULT_BASE_URL = "http://127.0.0.1:8000"
_CONNECT_SECONDS = 5


class _Client(Bound[Mode]):
    def __init__(
        self,
        api_key: str | None = None,
        base_url: str | None = None,
        *,
        timeout: float = 600,
        max_retries: int = 3,
    ) -> None:
        """The key and the address default to SYSVEC_API_KEY and SYSVEC_BASE_URL.

        `timeout` is the longest silence to sit through, in seconds.
        """
        session = self._session = self._connect(
            max_retries,
            base_url=_base_url(base_url or os.environ.get("SYSVEC_BASE_URL") or DEFAULT_BASE_URL),
            headers={"Authorization": _bearer(api_key or os.environ.get("SYSVEC_API_KEY", ""))},
            timeout=httpx2.Timeout(timeout, connect=_CONNECT_SECONDS),
        )
        self.vectors: Vectors[Mode] = Vectors(session)
        self.versions: Versions[Mode] = Versions(session)
        self.jobs: Jobs[Mode] = Jobs(session)
        self.chat: Chat[Mode] = Chat(session)
        self.models: Models[Mode] = Models(session)
        self.base_models: BaseModels[Mode] = BaseModels(session)
        self.usage: Usage[Mode] = Usage(session)
        self.keys: Keys[Mode] = Keys(session)
        self.webhooks: Webhooks[Mode] = Webhooks(session)
        self.organisation: OwnOrganisation[Mode] = OwnOrganisation(session)

    def _connect(self, max_retries: int, **options: Any) -> Session:
        raise NotImplementedError


class SysVec(_Client[Sync]):
    """The blocking client. It may be shared between threads."""

    _session: BlockingSession

    def _connect(self, max_retries: int, **options: Any) -> Session:
        return BlockingSession(httpx2.Client(**options), max_retries)

    def close(self) -> None:
        self._session.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSysVec(_Client[Async]):
    """The same calls as `SysVec`, awaited. Lists and streams are read with `async for`."""

    _session: AsyncSession

    def _connect(self, max_retries: int, **options: Any) -> Session:
        return AsyncSession(httpx2.AsyncClient(**options), max_retries)

    async def close(self) -> None:
        await self._session.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _base_url(given: str) -> httpx2.URL:
    """OpenAI's clients take the address with /v1 at its end, so both forms are accepted."""
    try:
        url = httpx2.URL(given.strip().rstrip("/").removesuffix("/v1"))
    except httpx2.InvalidURL as error:
        raise SysVecError(f"The base URL {given!r} is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise SysVecError(f"The base URL {given!r} must start with http:// or https://.")
    return url


def _bearer(given: str) -> str:
    key = given.strip()
    if not key:
        raise SysVecError("No API key. Set SYSVEC_API_KEY, or give the key as an argument.")
    if not (key.isascii() and key.isprintable()):
        raise SysVecError("The API key holds a character that no key has. Copy it again.")
    return f"Bearer {key}"
