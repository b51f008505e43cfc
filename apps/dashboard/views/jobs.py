from typing import get_args

from django.http import HttpResponse

from apps.dashboard.charts import line_chart
from apps.dashboard.views.base import MemberRequest, go, member_view, paginate, show
from apps.jobs.models import Job, Status
from apps.jobs.queue import add_estimates
from apps.jobs.reading import get_job, list_jobs
from apps.workflows import submit
from gpu_worker.protocol.training import Phase

_PHASE_NAMES = {
    "loading": "Load the model",
    "questions": "Write questions",
    "teacher": "Collect answers",
    "fit": "Fit",
    "report": "Measure fidelity",
    "audit": "Audit for leaks",
}


@member_view("GET")
def index(request: MemberRequest) -> HttpResponse:
    status = request.GET.get("status")
    status = status if status in Status.values else None
    page = paginate(request, list_jobs(actor=request.actor, status=status))
    return show(request, "jobs/index", page=page, status=status, statuses=Status.choices)


@member_view("GET")
def detail(request: MemberRequest, job_id: str) -> HttpResponse:
    job = get_job(actor=request.actor, job_id=job_id)
    add_estimates([job])
    losses = list(job.losses.values_list("step", "loss"))
    return show(
        request,
        "jobs/detail",
        job=job,
        steps=_steps(job),
        chart=line_chart(losses),
        loss=losses[-1][1] if losses else None,
        events=job.events.all(),
    )


@member_view("POST")
def cancel(request: MemberRequest, job_id: str) -> HttpResponse:
    submit.cancel_job(actor=request.actor, job_id=job_id)
    return go(request, "job", job_id)


@member_view("POST")
def retry(request: MemberRequest, job_id: str) -> HttpResponse:
    return go(request, "job", submit.retry_job(actor=request.actor, job_id=job_id).id)


def _steps(job: Job) -> list[tuple[str, bool, bool]]:
    """Each phase's name, whether it is done, and whether it is under way."""
    phases = get_args(Phase)
    reached = phases.index(job.phase) if job.phase in phases else 0
    return [
        (_PHASE_NAMES[phase], index < reached, index == reached and job.status == Status.RUNNING)
        for index, phase in enumerate(phases)
    ]
