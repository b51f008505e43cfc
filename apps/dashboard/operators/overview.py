"""The admin's front page and its navigation."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Min
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from apps.dashboard.templatetags.dashboard import when
from apps.jobs.models import ACTIVE, Job, Status, Worker
from apps.vectors.models import BaseModelEntry

_PAGES = (
    ("Overview", "monitoring", "index"),
    ("Jobs", "list_alt", "jobs_job_changelist"),
    ("Workers", "memory", "jobs_worker_changelist"),
    ("Base models", "deployed_code", "vectors_basemodelentry_changelist"),
    ("Organisations", "domain", "accounts_organisation_changelist"),
    ("Users", "person", "accounts_user_changelist"),
)


def navigation(request: HttpRequest) -> list[dict[str, Any]]:
    items = [
        {"title": title, "icon": icon, "link": reverse(f"admin:{route}")}
        for title, icon, route in _PAGES
    ]
    return [{"items": items}]


def add_overview(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    active = Job.objects.filter(status__in=ACTIVE).values_list("base_model", "status")
    groups = list(active.annotate(Count("id"), Min("created_at")))
    counts = {(model, status): count for model, status, count, _ in groups}
    oldest = {model: since for model, status, _, since in groups if status == Status.QUEUED}
    workers = dict(Worker.objects.live().values_list("base_model").annotate(Count("id")))
    queues: list[list[Any]] = [
        [
            str(entry),
            workers.get(entry.id, 0),
            *(counts.get((entry.id, status), 0) for status in ACTIVE),
            when(oldest[entry.id]) if entry.id in oldest else "–",
        ]
        for entry in BaseModelEntry.objects.order_by("model_id")
        if entry.is_current or entry.id in oldest
    ]
    yesterday = timezone.now() - timedelta(days=1)
    failed = Job.objects.filter(status=Status.FAILED, finished_at__gt=yesterday).count()
    jobs = reverse("admin:jobs_job_changelist") + "?status__exact="
    return context | {
        "figures": [
            ("Live workers", sum(workers.values()), reverse("admin:jobs_worker_changelist")),
            ("Queued", sum(row[2] for row in queues), jobs + Status.QUEUED),
            ("Running", sum(row[3] for row in queues), jobs + Status.RUNNING),
            ("Failed in the last day", failed, jobs + Status.FAILED),
        ],
        "queues": {
            "headers": ["Base model", "Live workers", "Queued", "Running", "Oldest queued"],
            "rows": queues,
        },
    }
