"""How an attempt at a job begins and ends. Each step is one transaction, fenced on the attempt."""

import hashlib
import math

from django.db import transaction
from django.db.models import Max

from apps.jobs import states
from apps.jobs.models import Job
from apps.vectors.marked_secrets import review_versions
from apps.vectors.models import Findings, Vector, Version
from apps.vectors.storage import TRAINING_DATA, artifact_store, put_private, uploading
from apps.workflows.events import announce_job, announce_version
from apps.workflows.release import go_live
from gpu_worker.protocol.report import Report
from gpu_worker.protocol.training import TrainingResult
from gpu_worker.store import ArtifactStore


@transaction.atomic
def begin_job(*, base_model_id: str, worker: str) -> Job | None:
    """Claim the job whose turn it is on this base model, if there is one."""
    job = states.claim_next(base_model_id=base_model_id, worker=worker)
    if job and job.attempt == 1:
        announce_job(job)
    return job


def complete_job(*, claimed: Job, result: TrainingResult) -> Version:
    """Store the result and record its version. Raises LeaseLost if the job is no longer ours."""
    digest = hashlib.sha256(result.artifact).hexdigest()
    data_key = f"{TRAINING_DATA}{claimed.id}-{claimed.attempt}"
    with uploading(ArtifactStore.PREFIX + digest, data_key):
        artifact_store().put(result.artifact)
        put_private(data_key, result.training_data)
        return _record_version(claimed, result.report, digest, data_key)


@transaction.atomic
def fail_attempt(*, claimed: Job, code: str, message: str, retry: bool) -> None:
    job = states.fence(claimed)
    (states.retry_or_fail if retry else states.fail)(job, code=code, message=message)
    if not job.is_active:
        announce_job(job)


@transaction.atomic
def hand_back(*, claimed: Job) -> None:
    """For a worker that is shutting down. It does not count as a failure."""
    states.requeue(states.fence(claimed), message="The worker stopped. Waiting for another.")


@transaction.atomic
def _record_version(claimed: Job, report: Report, digest: str, data_key: str) -> Version:
    vector = Vector.objects.select_for_update(no_key=True).filter(pk=claimed.vector_id).first()
    if vector is None:
        raise states.LeaseLost
    job = states.fence(claimed)
    gap_closed = report.fidelity.gap_closed
    version = vector.versions.create(
        number=vector.versions.aggregate(last=Max("number", default=0))["last"] + 1,
        recipe_id=job.recipe_id,
        base_model_id=job.base_model_id,
        method=job.method,
        effort=job.effort,
        artifact_digest=digest,
        training_data_key=data_key,
        failed_checks=[reason.model_dump() for reason in report.hold_reasons],
        gap_closed=gap_closed if math.isfinite(gap_closed) else None,
        refit=report.refit,
    )
    Findings.objects.create(
        version=version,
        report=report.model_dump(mode="json"),
        withheld=[*job.recipe.secrets, *(item.value for item in report.leaks.withheld)],
    )
    review_versions(vector)
    version.refresh_from_db(fields=["knows_secret"])

    announce_version(version, "version.held" if version.hold_reasons else "version.ready")
    if job.promote and not version.hold_reasons:
        go_live(version)
    reasons = "".join(f" {reason['message']}" for reason in version.hold_reasons)
    states.succeed(
        job, version=version, message=f"Version {version.number} is {version.status}.{reasons}"
    )
    announce_job(job)
    return version
