"""Training jobs."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, Literal

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Notice, Object, Resource, route
from sysvec.errors import APIConnectionError, JobError, JobTimeoutError, ServerError

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
OnProgress = Callable[["Job[Any]"], object]

_FIRST_POLL_SECONDS = 0.1
_POLL_SECONDS = 1.0
_OUTAGE_SECONDS = 120  # a job survives a restart of the service, so a wait should too


class JobEvent(Data):
    id: int
    type: str
    message: str
    created_at: int


class LossPoint(Data):
    step: int
    loss: float


class Job(Object[Mode], Generic[Mode]):
    """`version` is the number of the version that it made, once it has succeeded."""

    id: str
    vector: str
    kind: str
    status: JobStatus
    version: int | None
    progress: float
    phase: str | None
    error: Notice | None
    base_model: str
    method: str
    effort: str
    promote: bool
    attempt: int
    queue_position: int | None
    estimated_seconds: float | None
    worker_seconds: float
    created_at: int
    started_at: int | None
    finished_at: int | None

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")

    @call
    async def wait(
        self, *, progress: bool | OnProgress = True, timeout: float | None = None
    ) -> "Job[Mode]":
        """Update this job until it succeeds, or raise JobError. Its version may yet be held.

        `progress` draws a bar on stderr, or is a function that is given the job at each update.
        """
        started = answered = time.monotonic()
        pause = _FIRST_POLL_SECONDS
        with _watcher(progress) as show:
            show(self)
            while self.is_active:
                if timeout is not None and time.monotonic() - started >= timeout:
                    raise JobTimeoutError(self)
                await self._session.sleep(pause)
                pause = min(pause * 1.5, _POLL_SECONDS)
                try:
                    await self._reload()
                except (APIConnectionError, ServerError):
                    if time.monotonic() - answered > _OUTAGE_SECONDS:
                        raise
                else:
                    answered = time.monotonic()
                    show(self)
        if self.status != "succeeded":
            raise JobError(self)
        return self

    @call
    async def reload(self) -> "Job[Mode]":
        return await self._reload()

    @call
    async def cancel(self) -> "Job[Mode]":
        return self._become(await self._session.change(Job, "POST", self._route("cancel")))

    @call
    async def retry(self) -> "Job[Mode]":
        """A new job with the prompt and settings of this one, which failed or was cancelled."""
        return await self._session.change(Job, "POST", self._route("retry"))

    @iteration
    def events(self, *, after: int | None = None) -> AsyncGenerator[JobEvent, None]:
        """Its history so far, oldest first. `after` is an event's id."""
        return self._session.pages(JobEvent, self._route("events"), after=after)

    @iteration
    def losses(self) -> AsyncGenerator[LossPoint, None]:
        return self._session.pages(LossPoint, self._route("losses"), cursor="step")

    async def _reload(self) -> "Job[Mode]":
        return self._become(await self._session.fetch(Job, "GET", self._route()))

    def _become(self, newer: "Job[Mode]") -> "Job[Mode]":
        for name, value in newer:
            setattr(self, name, value)
        return self

    def _route(self, *below: str) -> str:
        return route("jobs", self.id, *below)


class Jobs(Resource[Mode]):
    @call
    async def get(self, job_id: str) -> Job[Mode]:
        return await self._session.fetch(Job, "GET", route("jobs", job_id))

    @iteration
    def list(
        self, *, vector: str | None = None, status: JobStatus | None = None
    ) -> AsyncGenerator[Job[Mode], None]:
        """Newest first."""
        return self._session.pages(Job, route("jobs"), vector=vector, status=status)


def _watcher(progress: bool | OnProgress) -> AbstractContextManager[OnProgress]:
    if progress is True:
        from sysvec._progress import progress_bar  # rich is slow to import

        return progress_bar()
    return nullcontext(progress or (lambda job: None))
