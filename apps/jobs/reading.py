from collections.abc import Sequence

from django.db.models import F, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import NotFound
from apps.jobs.models import Job
from apps.vectors.models import Vector
from apps.vectors.reading import visible_vectors


def list_jobs(
    *, actor: Actor, vector: str | None = None, status: str | None = None
) -> QuerySet[Job]:
    actor.require(Role.VIEWER)
    vectors = visible_vectors(actor)
    if vector is not None:
        jobs = Job.objects.filter(vector__in=vectors.filter(name=vector))
    elif actor.vector_names is not None:
        jobs = Job.objects.filter(vector__in=vectors)
    else:
        jobs = Job.objects.filter(organisation=actor.organisation)
    if status is not None:
        jobs = jobs.filter(status=status)
    return jobs.select_related("vector", "version", "base_model").order_by("-id")


def get_job(*, actor: Actor, job_id: str) -> Job:
    if job := list_jobs(actor=actor).filter(pk=job_id).first():
        return job
    raise NotFound("There is no such job.")


def latest_jobs(vectors: Sequence[Vector]) -> dict[str, Job]:
    """Each vector's latest job by the vector's id, in one query. Give a page of them at most."""
    by_id = {vector.pk: vector for vector in vectors}
    latest = Job.objects.filter(vector__in=by_id, number=F("vector__job_count"))
    jobs = {job.vector_id: job for job in latest.select_related("version", "base_model")}
    for vector_id, job in jobs.items():
        job.vector = by_id[vector_id]
    return jobs
