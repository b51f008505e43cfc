"""Tokens and training time used."""

from collections.abc import AsyncGenerator
from datetime import date
from typing import TypedDict, Unpack

from sysvec._modes import Mode, iteration
from sysvec._objects import Data, Resource, route


class UsageFilter(TypedDict, total=False):
    """`start` and `end` are UTC days, both included; the default is the last 30."""

    start: date | None
    end: date | None
    vector: str | None
    key: str | None


class DayUsage(Data):
    day: date
    requests: int
    prompt_tokens: int
    completion_tokens: int
    worker_seconds: float


class UsageRow(DayUsage):
    id: str
    key_id: str
    vector: str


class Usage(Resource[Mode]):
    @iteration
    def list(self, **filters: Unpack[UsageFilter]) -> AsyncGenerator[UsageRow, None]:
        """A row for each day, key and vector, newest day first."""
        return self._session.pages(UsageRow, route("usage"), **filters)

    @iteration
    def daily(self, **filters: Unpack[UsageFilter]) -> AsyncGenerator[DayUsage, None]:
        """A total for each day, oldest first."""
        return self._session.pages(DayUsage, route("usage", "daily"), **filters)
