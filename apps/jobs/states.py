"""A job's changes of state. Each takes a job whose row the caller's transaction has locked."""

from datetime import timedelta

from django.conf import settings
from django.db.models import F
from django.utils import timezone

from apps.jobs.models import Job, Status, WorkerTime
from apps.jobs.queue import due_jobs, record_duration
from apps.vectors.models import Version
from apps.vectors.storage import discard


class LeaseLost(Exception):
    """The job was cancelled, erased, or given to another worker."""


def claim_next(*, base_model_id: str, worker: str) -> Job | None:
    jobs = due_jobs().filter(base_model=base_model_id)
    job = jobs.select_for_update(no_key=True, skip_locked=True).first()
    if job is None:
        return None
    job.status = Status.RUNNING
    job.attempt += 1
    job.worker = worker
    job.phase = ""
    job.started_at = job.started_at or timezone.now()
    renew_lease(job)
    message = "Started." if job.attempt == 1 else f"Started attempt {job.attempt}."
    job.events.create(type="started", message=message)
    return job


def fence(claimed: Job) -> Job:
    """Lock the job and read it afresh, if the attempt that claimed it still holds it."""
    held = Job.objects.filter(pk=claimed.pk, status=Status.RUNNING, attempt=claimed.attempt)
    if job := held.select_for_update(no_key=True).first():
        return job
    raise LeaseLost


def renew_lease(job: Job) -> None:
    job.lease_expires_at = timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)
    job.save()


def charge(job: Job, *, vector_name: str, seconds: float) -> None:
    job.worker_seconds += seconds
    used, _ = WorkerTime.objects.get_or_create(
        organisation_id=job.organisation_id,
        day=timezone.now().date(),
        key_id=job.key_id,
        vector_name=vector_name,
    )
    WorkerTime.objects.filter(pk=used.pk).update(seconds=F("seconds") + seconds)


def succeed(job: Job, *, version: Version, message: str) -> None:
    job.version = version
    job.progress = 1.0
    _end(job, Status.SUCCEEDED, message)
    if job.attempt == 1:  # a resumed job's time includes work done twice
        record_duration(job)


def cancel(job: Job, *, code: str, message: str) -> None:
    job.error_code, job.error_message = code, message
    _end(job, Status.CANCELLED, message)


def fail(job: Job, *, code: str, message: str) -> None:
    job.error_code, job.error_message = code, message
    _end(job, Status.FAILED, message)


def retry_or_fail(job: Job, *, code: str, message: str) -> None:
    job.failures += 1
    if job.failures >= settings.MAX_ATTEMPTS:
        fail(job, code=code, message=f"{message} Gave up after {job.failures} attempts.")
    else:
        delay = settings.RETRY_SECONDS * 2 ** (job.failures - 1)
        requeue(job, message=f"{message} Trying again in {delay:g} s.", delay=delay)


def requeue(job: Job, *, message: str, delay: float = 0.0) -> None:
    """The job keeps its turn and its checkpoint."""
    job.status = Status.QUEUED
    job.lease_expires_at = None
    job.run_after = timezone.now() + timedelta(seconds=delay)
    job.save()
    job.events.create(type="retrying", message=message)


def _end(job: Job, status: Status, message: str) -> None:
    discard([job.checkpoint_key])
    job.status = status
    job.phase = job.checkpoint_key = ""
    job.lease_expires_at = None
    job.finished_at = timezone.now()
    job.save()
    job.events.create(type=status, message=message)
