"""Vectors: a name, its prompt and the versions trained from it."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Generic, Literal, TypedDict, Unpack

from pydantic import Field

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Notice, Object, Resource, route
from sysvec.errors import ConflictError, NotFoundError
from sysvec.jobs import Job
from sysvec.reports import Check

Method = Literal["distill", "dpo"]
Effort = Literal["quick", "standard", "thorough"]


class TrainingOptions(TypedDict, total=False):
    """In an edit, one that is omitted or None keeps its value. `promote` is never kept."""

    base_model: str | None
    questions: Sequence[str] | None
    secrets: Sequence[str] | None
    checks: Sequence[Mapping[str, str]] | None
    method: Method | None
    effort: Effort | None
    promote: bool | None


class Prompt(Data):
    """What was submitted. None of it shows in `repr`, so that it stays out of logs."""

    system_prompt: str = Field(repr=False)
    questions: list[str] = Field(repr=False)
    secrets: list[str] = Field(repr=False)
    checks: list[Check] = Field(repr=False)


class Vector(Object[Mode], Generic[Mode]):
    """`job` is its latest job."""

    id: str
    name: str
    live_version: int | None
    labels: dict[str, int]
    base_model: str
    method: str
    effort: str
    etag: str
    job: Job[Mode]
    created_at: int
    updated_at: int


class Submission(Vector[Mode], Generic[Mode]):
    """A vector that has just been created or edited. Either way, `job` can be waited for."""

    changed: bool  # if not, no job was started, and `job` is the earlier one
    warnings: list[Notice]


class Vectors(Resource[Mode]):
    @call
    async def create(
        self,
        name: str,
        system_prompt: str,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[TrainingOptions],
    ) -> Submission[Mode]:
        """Start training a new vector."""
        body = {"name": name, "system_prompt": system_prompt, **options}
        return await self._submit("POST", route("vectors"), body, idempotency_key=idempotency_key)

    @call
    async def update(
        self,
        name: str,
        system_prompt: str | None = None,
        *,
        if_match: str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[TrainingOptions],
    ) -> Submission[Mode]:
        """Start a refit, unless nothing has changed. `if_match` is the `etag` that you read."""
        body = {"system_prompt": system_prompt, **options}
        return await self._submit(
            "PATCH",
            route("vectors", name),
            body,
            if_match=if_match,
            idempotency_key=idempotency_key,
        )

    @call
    async def push(
        self, name: str, system_prompt: str, **options: Unpack[TrainingOptions]
    ) -> Submission[Mode]:
        """Create the vector, refit it or do nothing, as needed."""
        body = {"system_prompt": system_prompt, **options}
        try:
            return await self._submit("PATCH", route("vectors", name), body)
        except NotFoundError:
            pass
        try:
            return await self._submit("POST", route("vectors"), {"name": name, **body})
        except ConflictError:  # another push has just created it
            return await self._submit("PATCH", route("vectors", name), body)

    @call
    async def get(self, name: str) -> Vector[Mode]:
        return await self._session.fetch(Vector, "GET", route("vectors", name))

    @iteration
    def list(self) -> AsyncGenerator[Vector[Mode], None]:
        """Newest first."""
        return self._session.pages(Vector, route("vectors"))

    @call
    async def prompt(self, name: str) -> Prompt:
        """The newest prompt, whether or not it is live. The read is logged."""
        return await self._session.fetch(Prompt, "GET", route("vectors", name, "prompt"))

    @call
    async def delete(self, name: str, *, if_match: str | None = None) -> None:
        """Erase the vector with its prompts, versions and artifacts."""
        await self._session.write("DELETE", route("vectors", name), if_match=if_match)

    async def _submit(
        self, method: str, path: str, body: dict[str, Any], **headers: str | None
    ) -> Submission[Mode]:
        fields = await self._session.write(method, path, body, **headers)
        changed = fields["job"] is not None
        if not changed:
            fields |= await self._session.json("GET", path)
        return self._session.parse(Submission, {**fields, "changed": changed})
