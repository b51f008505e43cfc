from django.http import HttpResponse
from django.urls import path
from pydantic import Field

from apps.api import schemas
from apps.api.base import ApiView, operation, reply
from apps.api.paging import NumberedPageQuery, PageQuery, paginate
from apps.common.inputs import VectorName
from apps.jobs.models import Job
from apps.jobs.queue import add_estimates
from apps.jobs.reading import get_job, list_jobs
from apps.workflows.submit import cancel_job, retry_job


class JobQuery(PageQuery):
    vector: VectorName | None = None
    status: schemas.JobStatus | None = None


class EventQuery(NumberedPageQuery):
    limit: int = Field(100, ge=1, le=100)


class LossQuery(NumberedPageQuery):
    limit: int = Field(1000, ge=1, le=1000)


class Jobs(ApiView):
    @operation("List jobs", query=JobQuery, responses={200: schemas.JobList})
    def get(self, query: JobQuery) -> schemas.JobList:
        jobs = list_jobs(actor=self.actor, vector=query.vector, status=query.status)
        page, has_more = paginate(jobs, query)
        add_estimates(page)
        return schemas.JobList.model_validate({"data": page, "has_more": has_more})


class OneJob(ApiView):
    @operation("Read a job", responses={200: schemas.Job})
    def get(self, job_id: str) -> schemas.Job:
        return _shown(get_job(actor=self.actor, job_id=job_id))


class Events(ApiView):
    @operation("List the events of a job", query=EventQuery, responses={200: schemas.JobEventList})
    def get(self, job_id: str, query: EventQuery) -> schemas.JobEventList:
        """Oldest first. To follow a job, poll with `after` set to the last id."""
        events = get_job(actor=self.actor, job_id=job_id).events.order_by("id")
        return schemas.JobEventList.of(events, query)


class Losses(ApiView):
    @operation("Read a loss curve", query=LossQuery, responses={200: schemas.LossPointList})
    def get(self, job_id: str, query: LossQuery) -> schemas.LossPointList:
        """About one point for each second of fitting. `after` is a step."""
        losses = get_job(actor=self.actor, job_id=job_id).losses.order_by("step")
        return schemas.LossPointList.of(losses, query)


class Cancellation(ApiView):
    @operation("Cancel a job", responses={200: schemas.Job})
    def post(self, job_id: str) -> schemas.Job:
        return _shown(cancel_job(actor=self.actor, job_id=job_id))


class Retry(ApiView):
    @operation("Retry a job", responses={202: schemas.Job})
    def post(self, job_id: str) -> HttpResponse:
        """Starts a new job with the prompt of one that failed or was cancelled."""
        return reply(_shown(retry_job(actor=self.actor, job_id=job_id)), 202)


def _shown(job: Job) -> schemas.Job:
    add_estimates([job])
    return schemas.Job.model_validate(job)


urlpatterns = [
    path("v1/jobs", Jobs.as_view()),
    path("v1/jobs/<id:job_id>", OneJob.as_view()),
    path("v1/jobs/<id:job_id>/events", Events.as_view()),
    path("v1/jobs/<id:job_id>/losses", Losses.as_view()),
    path("v1/jobs/<id:job_id>/cancel", Cancellation.as_view()),
    path("v1/jobs/<id:job_id>/retry", Retry.as_view()),
]
