"""What webhooks are told. Call these inside the transaction that makes the change."""

from apps.jobs.models import Job, Status
from apps.vectors.models import Version
from apps.webhooks.services import emit


def announce_job(job: Job) -> None:
    """That it has started, or how it has ended."""
    event = "started" if job.status == Status.RUNNING else job.status
    error = {"code": job.error_code, "message": job.error_message} if job.error_code else None
    data = {
        "id": job.id,
        "vector": job.vector.name,
        "status": job.status,
        "version": job.version.number if job.version else None,
        "error": error,
    }
    emit(organisation=job.organisation, event_type=f"job.{event}", data=data)


def announce_version(version: Version, event: str) -> None:
    data = {
        "vector": version.vector.name,
        "number": version.number,
        "status": version.status,
        "hold_reasons": version.hold_reasons,
    }
    emit(organisation=version.vector.organisation, event_type=f"version.{event}", data=data)
