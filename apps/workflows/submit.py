"""Creating and editing vectors, and cancelling and retrying their jobs."""

from dataclasses import dataclass
from typing import get_args

from django.db import transaction
from django.db.models import F

from apps.accounts.actors import Actor
from apps.accounts.models import Role
from apps.common.errors import Conflict, Forbidden, Outdated, QuotaExceeded
from apps.jobs import queue, states
from apps.jobs.models import ACTIVE, Job, Kind, Status
from apps.jobs.reading import get_job
from apps.vectors.catalogue import get_base_model
from apps.vectors.inputs import NewVector, VectorEdit
from apps.vectors.marked_secrets import review_versions
from apps.vectors.models import Recipe, Vector, Version
from apps.vectors.prompts import placeholders, require_fit
from apps.vectors.reading import lock_vector
from apps.workflows.events import announce_job
from gpu_worker.protocol.training import Effort

_RECIPE_FIELDS = ("system_prompt", "questions", "secrets", "checks")
_PLACEHOLDERS_NAMED = 10


@dataclass(frozen=True)
class Submission:
    vector: Vector
    job: Job | None  # None if nothing changed
    warnings: list[dict[str, str]]  # each has a `code` and a `message`, for the submitter only


def create_vector(*, actor: Actor, data: NewVector) -> Submission:
    actor.require(Role.EDITOR)
    organisation = actor.organisation
    if actor.vector_names is not None and data.name not in actor.vector_names:
        raise Forbidden("This key is limited to other vectors.", param="name", code="wrong_scope")
    vector = Vector(
        organisation=organisation,
        name=data.name,
        base_model=get_base_model(data.base_model),
        method=data.method or "distill",
        effort=data.effort or "standard",
    )
    recipe = _edited(Recipe(vector=vector, questions=[], secrets=[], checks=[]), data)
    require_fit(recipe, vector.base_model)

    with transaction.atomic():
        organisation.lock()
        if organisation.vectors.filter(name=data.name).exists():
            message = f"name: a vector named {data.name} exists. Edit it, or choose another name."
            raise Conflict(message, param="name", code="name_taken")
        if organisation.vectors.count() >= organisation.max_vectors:
            raise QuotaExceeded(f"This organisation may have {organisation.max_vectors} vectors.")
        vector.recipe = recipe
        vector.save(force_insert=True)
        recipe.save(force_insert=True)
        job = _submit(actor, vector, promote=data.promote is not False)
        actor.record("vector.created", vector.name, job=job.id)
        return Submission(vector, job, _warnings(recipe, job))


@transaction.atomic
def update_vector(
    *, actor: Actor, name: str, data: VectorEdit, if_match: str | None = None
) -> Submission:
    """Start a job for the edit, in place of any that is under way, unless nothing has changed."""
    actor.organisation.lock()
    vector = lock_vector(actor=actor, name=name)
    require_match(vector, if_match)
    recipe = _edited(vector.recipe, data)
    changed = [field for field in _RECIPE_FIELDS if _differs(field, recipe, vector.recipe)]
    settings = {"base_model": vector.base_model.model_id, "method": vector.method}
    for field, value in (settings | {"effort": vector.effort}).items():
        if getattr(data, field) not in (None, value):
            changed.append(field)

    # Not the vector's latest job, which may be an upgrade's, for an older prompt.
    own_jobs = vector.jobs.filter(recipe=vector.recipe_id)
    if not changed and own_jobs.latest("number").status not in (Status.FAILED, Status.CANCELLED):
        # An upgrade of the live prompt is not the owner's to stage.
        under_way = own_jobs.filter(status__in=ACTIVE).exclude(recipe=_live_recipe_id(vector))
        if data.promote is not None and under_way.update(promote=data.promote):
            actor.record("vector.edited", vector.name, changed=["promote"])
        return Submission(vector, None, [])

    vector.base_model = get_base_model(data.base_model or vector.base_model.model_id)
    vector.method = data.method or vector.method
    vector.effort = data.effort or vector.effort
    require_fit(recipe, vector.base_model)
    recipe.save(force_insert=True)
    vector.recipe = recipe
    if "secrets" in changed:
        review_versions(vector)
    job = _submit(actor, vector, promote=data.promote is not False)
    actor.record("vector.edited", vector.name, job=job.id, changed=changed)
    return Submission(vector, job, _warnings(recipe, job))


@transaction.atomic
def retry_job(*, actor: Actor, job_id: str) -> Job:
    """Start a new job with the prompt and settings of one that failed or was cancelled."""
    actor.organisation.lock()
    vector, old = _lock_job(actor, job_id)
    if old.status not in (Status.FAILED, Status.CANCELLED):
        raise Conflict(f"Only a failed or cancelled job can be retried; this one is {old.status}.")
    if old.number != vector.job_count:
        raise Conflict(f"{vector.name} has a newer job than this one.", code="superseded")
    if old.kind != Kind.RETRAIN:
        _require_job_quota(actor)
    job = Job(
        kind=old.kind,
        recipe_id=old.recipe_id,
        base_model=get_base_model(old.base_model.model_id),
        method=old.method,
        effort=old.effort,
        promote=old.promote,
    )
    start_job(actor, vector, job)
    actor.record("job.retried", vector.name, job=job.id, retried=old.id)
    return job


@transaction.atomic
def cancel_job(*, actor: Actor, job_id: str) -> Job:
    """It takes effect at once. The worker stops within a second and one batch."""
    vector, job = _lock_job(actor, job_id)
    if job.is_active:
        states.cancel(job, code="cancelled", message="Cancelled on request.")
        announce_job(job)
        actor.record("job.cancelled", vector.name, job=job.id)
    elif job.status != Status.CANCELLED:
        raise Conflict(f"This job has already {job.status}.", code="job_finished")
    return job


def require_match(vector: Vector, if_match: str | None) -> None:
    """`if_match` is an ETag, or the value of an If-Match header."""
    if if_match is None:
        return
    # A proxy that compresses replies marks their ETags as weak.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in if_match.split(",")}
    if not tags & {"*", vector.etag}:
        raise Outdated(f"{vector.name} has been edited since you read it. Read it again.")


def cancel_active_jobs(vector: Vector, *, code: str, message: str) -> None:
    for job in vector.jobs.filter(status__in=ACTIVE).select_for_update(no_key=True):
        states.cancel(job, code=code, message=message)
        announce_job(job)


def start_job(actor: Actor, vector: Vector, job: Job) -> None:
    """Queue `job` as the locked vector's latest."""
    vector.job_count += 1
    vector.save(
        update_fields=["job_count", "recipe", "base_model", "method", "effort", "updated_at"]
    )
    job.organisation = actor.organisation
    job.vector = vector
    job.number = vector.job_count
    job.key_id = actor.key.id if actor.key else ""
    if job.kind != Kind.RETRAIN:
        job.previous = _starting_point(vector, job)
        job.kind = Kind.REFIT if job.previous else Kind.TRAIN
    queue.enqueue(job)
    if job.kind == Kind.TRAIN and vector.versions.exists():
        message = "Training afresh: no sound version has this base model, method and effort."
        job.events.create(type="note", message=message)


def _submit(actor: Actor, vector: Vector, *, promote: bool) -> Job:
    cancel_active_jobs(vector, code="superseded", message="A newer edit took its place.")
    _require_job_quota(actor)
    job = Job(
        recipe=vector.recipe,
        base_model=vector.base_model,
        method=vector.method,
        effort=vector.effort,
        promote=promote,
    )
    start_job(actor, vector, job)
    return job


def _starting_point(vector: Vector, job: Job) -> Version | None:
    """The live version if a refit can start from it, or else the newest that passed its checks."""
    efforts = get_args(Effort)
    versions = vector.versions.filter(
        base_model=job.base_model,
        method=job.method,
        effort__in=efforts[efforts.index(job.effort) :],
    )
    live = versions.filter(vector__live_version=F("pk")).first()
    # A refit would inherit a leak that the audit found. For a newly marked secret, the worker
    # itself sees whether the version was taught it, and then trains afresh.
    if live and not any(reason["kind"] == "leak" for reason in live.failed_checks):
        return live
    return versions.filter(failed_checks=[]).order_by("-number").first()


def _live_recipe_id(vector: Vector) -> str | None:
    return vector.live_version.recipe_id if vector.live_version else None


def _lock_job(actor: Actor, job_id: str) -> tuple[Vector, Job]:
    vector = lock_vector(actor=actor, name=get_job(actor=actor, job_id=job_id).vector.name)
    return vector, vector.jobs.select_for_update(no_key=True).get(pk=job_id)


def _require_job_quota(actor: Actor) -> None:
    limit = actor.organisation.max_active_jobs
    active = actor.organisation.jobs.filter(status__in=ACTIVE).exclude(kind=Kind.RETRAIN)
    if active.count() >= limit:
        raise QuotaExceeded(f"This organisation may have {limit} jobs queued or running.")


def _edited(recipe: Recipe, data: VectorEdit) -> Recipe:
    kept = {field: getattr(recipe, field) for field in _RECIPE_FIELDS}
    given = data.model_dump(include=set(_RECIPE_FIELDS))
    changes = {field: value for field, value in given.items() if value is not None}
    return Recipe(vector_id=recipe.vector_id, **kept | changes)


def _differs(field: str, new: Recipe, old: Recipe) -> bool:
    if field == "system_prompt":
        # Editors add and drop a final newline by themselves.
        return new.system_prompt.strip() != old.system_prompt.strip()
    return getattr(new, field) != getattr(old, field)


def _warnings(recipe: Recipe, job: Job) -> list[dict[str, str]]:
    slots = placeholders(recipe.system_prompt)
    if not slots:
        return []
    advice = "Fill them in, or send their values in a system message with each chat request."
    job.events.create(type="warning", message=f"The prompt has unfilled placeholders. {advice}")
    named = ", ".join(slots[:_PLACEHOLDERS_NAMED])
    message = f"The prompt has unfilled placeholders, which are learned as written: {named}."
    return [{"code": "unfilled_placeholders", "message": f"{message} {advice}"}]
