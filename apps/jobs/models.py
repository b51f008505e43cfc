from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

from apps.accounts.models import Organisation
from apps.common.ids import id_field
from apps.vectors.models import BaseModelEntry, Recipe, TrainingSettings, Vector, Version


class Status(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (Status.QUEUED, Status.RUNNING)


class Kind(models.TextChoices):
    TRAIN = "train"
    REFIT = "refit"  # starts from the version `previous`
    RETRAIN = "retrain"  # the operator's, after an upgrade of the base model


class Job(TrainingSettings):
    id = id_field("job")
    organisation = models.ForeignKey(
        Organisation, models.CASCADE, related_name="jobs", db_index=False
    )
    vector = models.ForeignKey(Vector, models.CASCADE, related_name="jobs", db_index=False)
    number = models.PositiveIntegerField()  # the latest job's equals its vector's `job_count`
    recipe = models.ForeignKey(Recipe, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=16, choices=Kind)
    previous = models.ForeignKey(Version, models.CASCADE, null=True, related_name="+")
    promote = models.BooleanField()
    key_id = models.CharField(max_length=40, blank=True)  # the API key that asked, for usage

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    phase = models.CharField(max_length=16, blank=True)
    progress = models.FloatField(default=0.0)
    version = models.OneToOneField(Version, models.CASCADE, null=True, related_name="job")
    error_code = models.CharField(max_length=32, blank=True)
    error_message = models.TextField(blank=True)

    turn = models.BigIntegerField(default=0)  # its round in the fair queue
    run_after = models.DateTimeField(default=timezone.now)
    attempt = models.PositiveIntegerField(default=0)  # every write by a worker is fenced on it
    failures = models.PositiveIntegerField(default=0)
    worker = models.CharField(max_length=255, blank=True)
    lease_expires_at = models.DateTimeField(null=True)
    checkpoint_key = models.CharField(max_length=100, blank=True)
    worker_seconds = models.FloatField(default=0.0)

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # Filled in by `queue.add_estimates`.
    queue_position: int | None = None
    estimated_seconds: float | None = None

    class Meta:
        constraints = [models.UniqueConstraint(fields=["vector", "number"], name="one_job_number")]
        indexes = [
            models.Index(fields=["organisation", "id"]),
            models.Index(fields=["organisation", "status", "id"]),
            models.Index(fields=["status", "id"]),
            models.Index(fields=["status", "base_model", "turn", "id"]),
        ]

    def __str__(self) -> str:
        return self.id

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def error(self) -> dict[str, str] | None:
        return {"code": self.error_code, "message": self.error_message} if self.error_code else None


class JobEvent(models.Model):
    """A line of a job's history. It never quotes a prompt."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="events")
    type = models.CharField(max_length=16)
    message = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]


class LossPoint(models.Model):
    """The mean loss of the optimiser steps since the point before."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="losses")
    step = models.PositiveIntegerField()
    loss = models.FloatField()

    class Meta:
        ordering = ["id"]


class TypicalDuration(TrainingSettings):
    """A moving average of how long such jobs take."""

    kind = models.CharField(max_length=16, choices=Kind)
    seconds = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["base_model", "method", "effort", "kind"], name="one_duration"
            )
        ]


class WorkerTime(models.Model):
    """Training time used. It names the key and vector in text, so that it outlives them."""

    organisation = models.ForeignKey(
        Organisation, models.CASCADE, related_name="worker_time", db_index=False
    )
    day = models.DateField()
    key_id = models.CharField(max_length=40, blank=True)  # empty for the dashboard's jobs
    vector_name = models.CharField(max_length=64)
    seconds = models.FloatField(default=0.0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["organisation", "day", "key_id", "vector_name"], name="one_worker_time"
            )
        ]


class WorkerQuerySet(models.QuerySet["Worker"]):
    def live(self) -> "WorkerQuerySet":
        return self.filter(seen_at__gt=timezone.now() - timedelta(seconds=settings.LEASE_SECONDS))


class Worker(models.Model):
    """A training worker's last sign of life, for each model that it serves."""

    name = models.CharField(max_length=255)
    base_model = models.ForeignKey(BaseModelEntry, models.CASCADE, related_name="workers")
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField(default=timezone.now)

    objects = WorkerQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["name", "base_model"], name="one_worker")]

    def __str__(self) -> str:
        return self.name
