"""What mends the queue after a fault. Any number of processes may run it at once."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from apps.jobs import queue, states
from apps.jobs.models import Job, Status, Worker
from apps.workflows.erase import delete_loose_objects
from apps.workflows.events import announce_job

_FORGET_WORKERS_AFTER = timedelta(days=1)


def sweep() -> None:
    """Call this every few seconds."""
    _take_back_expired_jobs()
    queue.wake_idle_workers()
    delete_loose_objects()
    gone = Worker.objects.filter(seen_at__lt=timezone.now() - _FORGET_WORKERS_AFTER)
    if gone.exists():
        gone.delete()


@transaction.atomic
def forget_workers() -> None:
    """For when every worker is known to be dead: their jobs need not wait for a lease to pass."""
    Worker.objects.all().delete()
    Job.objects.filter(status=Status.RUNNING).update(lease_expires_at=timezone.now())
    _take_back_expired_jobs()


def _take_back_expired_jobs() -> None:
    expired = Job.objects.filter(status=Status.RUNNING, lease_expires_at__lte=timezone.now())
    for job_id in expired.values_list("id", flat=True):
        with transaction.atomic():
            # Asked again under the lock, since the worker may just have renewed its lease.
            job = expired.select_for_update(no_key=True, skip_locked=True).filter(pk=job_id).first()
            if job:
                states.retry_or_fail(job, code="worker_lost", message="The worker fell silent.")
                if not job.is_active:
                    announce_job(job)
