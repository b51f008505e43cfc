"""The two clients."""

import os
from typing import ClassVar, Self

from sysvec._modes import Async, Bound, Mode, Sync, call
from sysvec.errors import SysVecError

DEFAULT_BASE_URL = "http://127.0.0.1:8000"


class _Client(Bound[Mode]):
    _blocks: ClassVar[bool]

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
        # These bring in httpx2 and pydantic, which a program that makes no client can do without.
        from sysvec._session import AsyncSession, BlockingSession
        from sysvec.chat import Chat
        from sysvec.jobs import Jobs
        from sysvec.keys import Keys
        from sysvec.models import BaseModels, Models
        from sysvec.organisation import OwnOrganisation
        from sysvec.usage import Usage
        from sysvec.vectors import Vectors
        from sysvec.versions import Versions
        from sysvec.webhooks import Webhooks

        session = self._session = (BlockingSession if self._blocks else AsyncSession)(
            base_url=base_url or os.environ.get("SYSVEC_BASE_URL") or DEFAULT_BASE_URL,
            api_key=_checked(api_key or os.environ.get("SYSVEC_API_KEY", "")),
            timeout=timeout,
            max_retries=max_retries,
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

    @call
    async def close(self) -> None:
        await self._session.close()


class SysVec(_Client[Sync]):
    """The blocking client. It may be shared between threads."""

    _blocks = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSysVec(_Client[Async]):
    """The same calls as `SysVec`, awaited. Lists and streams are read with `async for`."""

    _blocks = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _checked(api_key: str) -> str:
    key = api_key.strip()
    if not key:
        raise SysVecError("No API key. Set SYSVEC_API_KEY, or give the key as an argument.")
    if not (key.isascii() and key.isprintable()):
        raise SysVecError("The API key holds a character that no key has. Copy it again.")
    return key
