"""The fair queue. It lives in the database; a broker message only wakes a worker.

Jobs run in rounds, called turns, and an organisation gets one job into each. So a newcomer
waits for one job of every other organisation, however many they have sent.
"""

import logging
from collections import Counter
from collections.abc import Iterable

from django.db import transaction
from django.db.models import Count, Max, Min, Q, QuerySet
from django.utils import timezone

from apps.jobs.models import ACTIVE, Job, Kind, Status, TypicalDuration, Worker
from apps.vectors.models import BaseModelEntry
from sysvec_platform.celery import app

TRAIN_TASK = "sysvec.train"

_NEWEST_DURATION_WEIGHT = 0.3

logger = logging.getLogger(__name__)


def due_jobs() -> QuerySet[Job]:
    """Queued jobs that are not backing off, in the order in which they will run."""
    jobs = Job.objects.filter(status=Status.QUEUED, run_after__lte=timezone.now())
    return jobs.order_by("turn", "id")


def enqueue(job: Job) -> None:
    """Save a new job at its fair place, and wake a worker once it is committed."""
    own = Q(organisation=job.organisation_id)
    if job.kind != Kind.RETRAIN:
        own &= ~Q(kind=Kind.RETRAIN)  # an owner's edit does not wait for the operator's upgrade
    turns = Job.objects.filter(base_model=job.base_model, status__in=ACTIVE).aggregate(
        running=Max("turn", filter=Q(status=Status.RUNNING)),
        waiting=Min("turn", filter=Q(status=Status.QUEUED, run_after__lte=timezone.now())),
        own=Max("turn", filter=own, default=0),
    )
    current = turns["running"] or (turns["waiting"] or 1) - 1
    job.turn = max(current, turns["own"]) + 1
    job.save(force_insert=True)
    job.events.create(type="queued", message="Waiting for a worker.")
    transaction.on_commit(lambda: wake_worker(job.base_model))


def wake_worker(entry: BaseModelEntry) -> None:
    try:
        app.send_task(TRAIN_TASK, args=[entry.id], queue=entry.queue, ignore_result=True)
    except Exception:
        # The job is safe in the database, and the sweeper will try again.
        logger.warning("The broker did not take a message.", exc_info=True)


def wake_idle_workers() -> None:
    """Makes up for lost messages and ends back-offs. A busy worker looks for more by itself."""
    waiting = Counter(dict(due_jobs().order_by().values_list("base_model").annotate(Count("id"))))
    busy = Job.objects.filter(status=Status.RUNNING).values("worker")
    idle = Worker.objects.live().filter(base_model__in=list(waiting)).exclude(name__in=busy)
    for worker in idle.select_related("base_model"):
        if waiting[worker.base_model_id] > 0:
            waiting[worker.base_model_id] -= 1
            wake_worker(worker.base_model)


def record_duration(job: Job) -> None:
    typical, _ = TypicalDuration.objects.get_or_create(
        base_model_id=job.base_model_id,
        method=job.method,
        effort=job.effort,
        kind=job.kind,
        defaults={"seconds": job.worker_seconds},
    )
    typical.seconds += _NEWEST_DURATION_WEIGHT * (job.worker_seconds - typical.seconds)
    typical.save(update_fields=["seconds"])


def add_estimates(jobs: Iterable[Job]) -> None:
    """Set `queue_position` (1 is next) and `estimated_seconds` (to the end) on active jobs.

    There is no estimate until a job has finished on the model, nor while it has no worker.
    """
    active = {job.id: job for job in jobs if job.is_active}
    if not active:
        return
    models = {job.base_model_id for job in active.values()}
    workers = Counter(Worker.objects.live().values_list("base_model", flat=True))
    profile = ("base_model", "method", "effort", "kind")
    durations = list(TypicalDuration.objects.values_list(*profile, "seconds"))
    typical = {row[:-1]: row[-1] for row in durations}
    any_typical = {row[0]: row[-1] for row in durations}

    last_turn = max(job.turn for job in active.values())
    ahead = Job.objects.filter(status__in=ACTIVE, base_model__in=models).exclude(
        status=Status.QUEUED, turn__gt=last_turn
    )
    places: Counter[str] = Counter()
    backlog = dict.fromkeys(models, 0.0)
    busy: Counter[str] = Counter()
    # "running" sorts after "queued", so this gives the running jobs first.
    rows = ahead.order_by("-status", "turn", "id").values_list("id", "status", "progress", *profile)
    for job_id, status, progress, model, *rest in rows:
        remaining = typical.get((model, *rest), any_typical.get(model, 0.0)) * (1 - progress)
        queued = status == Status.QUEUED
        places[model] += queued
        if job := active.get(job_id):
            job.queue_position = places[model] if queued else None
            if workers[model] and model in any_typical:
                waits = queued and busy[model] >= workers[model]
                wait = backlog[model] / workers[model] if waits else 0.0
                job.estimated_seconds = round(wait + remaining, 1)
        backlog[model] += remaining
        busy[model] += 1
