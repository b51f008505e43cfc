"""The Celery side of a training worker. Only this module reaches the training code."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from celery import shared_task
from celery.signals import setup_logging, worker_shutting_down
from django import db
from django.conf import settings
from django.utils import timezone

from apps.jobs import queue
from apps.jobs.models import Worker
from apps.vectors.models import BaseModelEntry
from apps.workflows.attempt import run_attempt, stopping
from apps.workflows.outcomes import begin_job
from gpu_worker.logs import adopt_logger
from sysvec_platform.celery import app

WORKER_NAME = f"{socket.gethostname()}:{os.getpid()}"

logger = logging.getLogger(__name__)


@shared_task(name=queue.TRAIN_TASK)
def train(base_model_id: str) -> None:
    """Run this model's due jobs until none is left. So a repeated or late message does nothing."""
    from gpu_worker.training.pipeline import run_job  # loads torch, which the web tier lacks

    while not stopping.is_set():
        job = begin_job(base_model_id=base_model_id, worker=WORKER_NAME)
        if job is None:
            return
        with structlog.contextvars.bound_contextvars(job=job.id):
            run_attempt(job, run_job)


def run_worker(entry: BaseModelEntry) -> int:
    """Train on one base model until SIGTERM. Returns the exit status."""
    from gpu_worker.training.pipeline import keep_loaded

    adopt_logger("transformers")
    keep_loaded([entry.ref])  # first, so that a worker counts as live only once it can train
    setup_logging.connect(lambda **_: None, weak=False)  # or Celery would replace our handlers
    worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    worker = app.Worker(
        hostname=f"{os.getpid()}@{socket.gethostname()}",
        queues=[entry.queue],
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    with _registered(entry):
        queue.wake_worker(entry)
        worker.start()
    return worker.exitcode or 0


@contextmanager
def _registered(entry: BaseModelEntry) -> Iterator[None]:
    def keep_signalling() -> None:
        while not stopping.is_set():
            try:
                Worker.objects.update_or_create(
                    name=WORKER_NAME, base_model=entry, defaults={"seen_at": timezone.now()}
                )
            except db.Error:
                logger.warning("The worker could not record that it is alive.", exc_info=True)
            db.connection.close()
            stopping.wait(settings.LEASE_SECONDS / 4)

    thread = threading.Thread(target=keep_signalling, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        Worker.objects.filter(name=WORKER_NAME).delete()
