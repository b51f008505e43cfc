"""One attempt at a job, from the worker's side: its spec, its hooks, and what a fault means."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from statistics import fmean

from django import db
from django.conf import settings
from django.db import transaction
from django.db.models import Max

from apps.jobs import states
from apps.jobs.models import Job, JobEvent
from apps.vectors.storage import (
    CHECKPOINTS,
    artifact_store,
    discard,
    get_private,
    put_private,
    uploading,
)
from apps.workflows import outcomes
from gpu_worker.protocol.errors import ArtifactError, WorkerError
from gpu_worker.protocol.models import ModelRef
from gpu_worker.protocol.training import (
    Check,
    JobHooks,
    Judge,
    Phase,
    Previous,
    TrainingResult,
    TrainingSpec,
)
from gpu_worker.store import DecryptionError, StoreUnavailable

Train = Callable[[TrainingSpec, JobHooks], TrainingResult]

OUTAGES = (db.OperationalError, db.InterfaceError, db.InternalError, StoreUnavailable)

_PHASES = {
    "loading": "Loading the base model.",
    "questions": "Writing questions.",
    "teacher": "Answering them with the text prompt.",
    "fit": "Fitting the vector.",
    "report": "Comparing the vector with the text prompt.",
    "audit": "Trying to extract the prompt.",
}

# Set when the process is asked to stop. The job then goes back to the queue.
stopping = threading.Event()

logger = logging.getLogger(__name__)


class _Stopping(Exception):
    pass


def run_attempt(job: Job, train: Train) -> None:
    """Train a claimed job and record the outcome, unless it stops being ours on the way."""
    try:
        try:
            with Reporter(job) as hooks:
                result = train(_spec(job, hooks), hooks)
                _outlast_outage(hooks.report)
                _outlast_outage(lambda: outcomes.complete_job(claimed=job, result=result))
        except states.LeaseLost:
            raise
        except _Stopping:
            outcomes.hand_back(claimed=job)
        except Exception as error:
            logger.exception("An attempt at the job %s failed.", job.id)
            db.close_old_connections()
            code, message = _describe(error)
            retry = not isinstance(error, WorkerError)
            outcomes.fail_attempt(claimed=job, code=code, message=message, retry=retry)
    except states.LeaseLost:
        logger.info("The job %s was cancelled or taken over.", job.id)


def _describe(error: Exception) -> tuple[str, str]:
    if isinstance(error, WorkerError):
        return "training_failed", str(error)
    if isinstance(error, StoreUnavailable):
        return "store_unavailable", "The object store could not be reached."
    # Any other exception's text may quote the prompt.
    return "worker_error", f"The worker met an error of type {type(error).__name__}."


def _outlast_outage(save: Callable[[], object]) -> None:
    """A finished training is too costly to lose to a restart of the store or the database."""
    deadline = time.monotonic() + settings.LEASE_SECONDS
    while True:
        try:
            save()
            return
        except OUTAGES:
            db.connection.close()
            if time.monotonic() > deadline or stopping.wait(1):
                raise


def _spec(job: Job, hooks: JobHooks) -> TrainingSpec:
    recipe, entry, live = job.recipe, job.base_model, job.vector.live_version
    secrets = recipe.secrets
    if live and live.recipe_id == recipe.id:
        # The live prompt is being retrained, and must not learn what has been marked since.
        secrets = [*secrets, *live.findings.known_secrets]
    judge = None
    if settings.JUDGE_URL and job.organisation.allow_judge:
        judge = Judge(
            base_url=settings.JUDGE_URL, model=settings.JUDGE_MODEL, api_key=settings.JUDGE_API_KEY
        )
    return TrainingSpec(
        system_prompt=recipe.system_prompt,
        base_model=entry.ref,
        method=job.method,  # type: ignore[arg-type]
        effort=job.effort,  # type: ignore[arg-type]
        questions=recipe.questions,
        secrets=secrets,
        checks=[Check(**check) for check in recipe.checks],
        dpo=entry.dpo_preset,
        work_scale=entry.work_scale,
        question_writer=ModelRef(**entry.question_writer) if entry.question_writer else None,
        judge=judge,
        previous=_previous(job, hooks),
    )


def _previous(job: Job, hooks: JobHooks) -> Previous | None:
    if job.previous is None:
        return None
    try:
        artifact = artifact_store().get(job.previous.artifact_digest)
        if (training_data := get_private(job.previous.training_data_key)) is not None:
            return Previous(artifact, training_data)
    except (ArtifactError, DecryptionError):
        logger.exception("The version that the job %s starts from is damaged.", job.id)
    # Failing would leave the owner no way to replace the damaged version.
    hooks.note(f"Training afresh: the files of version {job.previous.number} cannot be read.")
    return None


class Reporter:
    """The job's hooks. Training leaves notes here; a thread writes them and holds the lease."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._vector_name = job.vector.name
        self._step = job.losses.aggregate(last=Max("step", default=0))["last"]
        self._phase = ""
        self._fraction = 0.0
        self._losses: deque[float] = deque()
        self._events: deque[tuple[str, str]] = deque()
        self._heard_at = self._charged_until = time.monotonic()
        self._lost = False
        self._writing = threading.Lock()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep_reporting, name="lease", daemon=True)

    def __enter__(self) -> "Reporter":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._thread.join()
        self._try_to_report()

    def progress(self, phase: Phase, fraction: float, loss: float | None = None) -> None:
        if self._lost:
            raise states.LeaseLost
        if stopping.is_set():
            raise _Stopping
        if phase != self._phase:
            self._events.append(("phase", _PHASES[phase]))
        if loss is not None and math.isfinite(loss):
            self._losses.append(loss)
        self._phase, self._fraction, self._heard_at = phase, fraction, time.monotonic()

    def note(self, message: str) -> None:
        self._events.append(("note", message))

    def save_checkpoint(self, state: bytes) -> None:
        # Each attempt has its own key, so a worker that has lost the job overwrites nothing.
        key = f"{CHECKPOINTS}{self._job.id}-{self._job.attempt}"
        try:
            with uploading(key):
                put_private(key, state)
                with transaction.atomic():
                    job = states.fence(self._job)
                    discard({job.checkpoint_key} - {key})
                    job.checkpoint_key = self._job.checkpoint_key = key
                    job.save(update_fields=["checkpoint_key"])
        except OUTAGES:
            db.connection.close()
            logger.warning("The job %s goes on without a checkpoint.", self._job.id, exc_info=True)

    def load_checkpoint(self) -> bytes | None:
        return get_private(self._job.checkpoint_key) if self._job.checkpoint_key else None

    def report(self) -> None:
        """Write what has happened since the last report, and renew the lease."""
        with self._writing:
            now, events, losses = time.monotonic(), list(self._events), list(self._losses)
            with transaction.atomic():
                job = states.fence(self._job)
                job.phase = self._phase
                job.progress = max(job.progress, min(self._fraction, 1.0))
                states.charge(job, vector_name=self._vector_name, seconds=now - self._charged_until)
                states.renew_lease(job)
                JobEvent.objects.bulk_create(
                    JobEvent(job=job, type=kind, message=text) for kind, text in events
                )
                if losses:
                    job.losses.create(step=self._step + len(losses), loss=fmean(losses))
            self._step += len(losses)
            self._charged_until = now
            for _ in events:
                self._events.popleft()
            for _ in losses:
                self._losses.popleft()

    def _try_to_report(self) -> None:
        try:
            self.report()
        except states.LeaseLost:
            self._lost = True
        except db.Error:
            db.connection.close()
            logger.warning("The job %s could not renew its lease.", self._job.id, exc_info=True)

    def _keep_reporting(self) -> None:
        while not self._lost and not self._done.wait(min(1.0, settings.LEASE_SECONDS / 4)):
            # A training that hangs must lose its lease, so that another worker takes over.
            if time.monotonic() - self._heard_at < settings.STALL_SECONDS:
                self._try_to_report()
        db.connection.close()
