from collections.abc import Sequence
from functools import reduce
from operator import or_

from django.db.models import Q, QuerySet

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import NotFound
from apps.jobs.models import Job
from apps.vectors.models import Vector
from apps.vectors.reading import visible_vectors

_SHOWN_WITH = ("vector", "version", "base_model")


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
    return jobs.select_related(*_SHOWN_WITH).order_by("-id")


def get_job(*, actor: Actor, job_id: str) -> Job:
    if job := list_jobs(actor=actor).filter(pk=job_id).first():
        return job
    raise NotFound("There is no such job.")


def latest_jobs(vectors: Sequence[Vector]) -> dict[str, Job]:
    """Each vector's latest job by the vector's id, in one query. Give a page of them at most."""
    if not vectors:
        return {}
    wanted = reduce(or_, (Q(vector=vector.pk, number=vector.job_count) for vector in vectors))
    return {job.vector_id: job for job in Job.objects.filter(wanted).select_related(*_SHOWN_WITH)}
