"""API keys."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal

from pydantic import Field

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, given, route

Scope = Literal["manage", "chat"]


class Key(Data):
    id: str
    name: str
    scope: Scope
    status: Literal["active", "expired", "revoked"]
    hint: str
    vectors: list[str] | None
    requests_per_minute: int
    tokens_per_minute: int
    created_at: int
    expires_at: int | None
    revoked_at: int | None
    last_used_at: int | None


class CreatedKey(Key):
    secret: str = Field(repr=False)  # shown only this once


class Keys(Resource[Mode]):
    @call
    async def create(
        self,
        scope: Scope,
        *,
        name: str | None = None,
        vectors: Sequence[str] | None = None,
        expires_at: int | None = None,
        requests_per_minute: int | None = None,
        tokens_per_minute: int | None = None,
    ) -> CreatedKey:
        """`vectors` are the only ones that the key may use. `expires_at` is in Unix seconds."""
        body = given(
            scope=scope,
            name=name,
            vectors=vectors,
            expires_at=expires_at,
            requests_per_minute=requests_per_minute,
            tokens_per_minute=tokens_per_minute,
        )
        return await self._session.change(CreatedKey, "POST", route("keys"), body)

    @call
    async def get(self, key_id: str) -> Key:
        return await self._session.fetch(Key, "GET", route("keys", key_id))

    @iteration
    def list(self) -> AsyncGenerator[Key, None]:
        return self._session.pages(Key, route("keys"))

    @call
    async def revoke(self, key_id: str) -> Key:
        return await self._session.change(Key, "DELETE", route("keys", key_id))
