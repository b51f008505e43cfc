"""The organisation that the key belongs to."""

from collections.abc import AsyncGenerator
from typing import Any

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, route


class Organisation(Data):
    id: str
    name: str
    allow_judge: bool
    max_vectors: int
    max_active_jobs: int
    requests_per_minute: int
    tokens_per_minute: int


class AuditEntry(Data):
    id: str
    actor: str
    action: str
    target: str
    details: dict[str, Any]
    created_at: int


class OwnOrganisation(Resource[Mode]):
    @call
    async def get(self) -> Organisation:
        return await self._session.fetch(Organisation, "GET", route("organisation"))

    @iteration
    def audit_log(self) -> AsyncGenerator[AuditEntry, None]:
        """Every change, and every read of a prompt, report or artifact. Newest first."""
        return self._session.pages(AuditEntry, route("audit_log"))
