"""What webhooks are told. Call these inside the transaction that makes the change."""

from typing import cast

from apps.jobs.models import Job, Status
from apps.vectors.models import Version
from apps.webhooks.services import EventType, emit


def announce_job(job: Job) -> None:
    """That it has started, or how it has ended."""
    event = "started" if job.status == Status.RUNNING else job.status
    data = {
        "id": job.id,
        "vector": job.vector.name,
        "status": job.status,
        "version": job.version.number if job.version else None,
        "error": job.error,
    }
    emit(organisation=job.organisation, event_type=cast(EventType, f"job.{event}"), data=data)


def announce_version(version: Version, event_type: EventType) -> None:
    data = {
        "vector": version.vector.name,
        "number": version.number,
        "status": version.status,
        "hold_reasons": version.hold_reasons,
    }
    emit(organisation=version.vector.organisation, event_type=event_type, data=data)
