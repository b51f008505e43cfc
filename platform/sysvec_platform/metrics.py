"""Prometheus metrics of the web tier and the job queue. No label holds a customer's text."""

from collections.abc import Iterator

from django.db import DatabaseError, connection
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from apps.jobs.models import Job, Status, Worker
from apps.vectors.models import BaseModelEntry

REQUESTS = Counter("sysvec_http_requests", "Requests answered.", ["method", "route", "status"])
REQUEST_SECONDS = Histogram(
    "sysvec_http_request_seconds",
    "Time to the end of the response, streams included.",
    ["method", "route"],
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
OPEN_REQUESTS = Gauge("sysvec_http_open_requests", "Requests and streams in progress.")


class QueueCollector(Collector):
    """Read from the database at each scrape, so every web replica reports the same figures."""

    def describe(self) -> list[Metric]:
        return []  # or registering would query the database

    def collect(self) -> Iterator[Metric]:
        try:
            families = _queue_metrics()
        except DatabaseError:
            families = []
        finally:
            connection.close()
        yield GaugeMetricFamily("sysvec_database_up", "1 if the database answers.", bool(families))
        yield from families


def _queue_metrics() -> list[Metric]:
    labels = ["base_model", "revision"]
    jobs = GaugeMetricFamily("sysvec_jobs", "Jobs in each state.", labels=[*labels, "status"])
    waiting = GaugeMetricFamily(
        "sysvec_oldest_queued_job_seconds", "Age of the oldest queued job.", labels=labels
    )
    workers = GaugeMetricFamily("sysvec_training_workers", "Live workers.", labels=labels)

    counts = {
        (model, status): count
        for model, status, count in Job.objects.values_list("base_model", "status").annotate(
            count=Count("*")
        )
    }
    queued = Job.objects.filter(status=Status.QUEUED)
    oldest = dict(queued.values_list("base_model").annotate(Min("created_at")))
    live = dict(Worker.objects.live().values_list("base_model").annotate(Count("id")))
    now = timezone.now()
    for entry in BaseModelEntry.objects.all():
        model = [entry.model_id, entry.revision]
        for status in Status.values:
            jobs.add_metric([*model, status], counts.get((entry.pk, status), 0))
        waiting.add_metric(model, (now - oldest.get(entry.pk, now)).total_seconds())
        workers.add_metric(model, live.get(entry.pk, 0))
    return [jobs, waiting, workers]


REGISTRY.register(QueueCollector())
