"""Retraining vectors from their stored prompts, after the operator upgrades a base model."""

from collections.abc import Iterator

from django.db import transaction
from django.db.models import Q, QuerySet

from apps.accounts.actors import Actor
from apps.common.errors import ServiceError
from apps.jobs.models import Job, Kind, Status
from apps.vectors.catalogue import get_base_model
from apps.vectors.models import BaseModelEntry, Label, Vector
from apps.vectors.prompts import require_fit
from apps.vectors.reading import lock_vector
from apps.workflows.submit import cancel_active_jobs, start_job


def retrain_vectors(*, model_id: str, to: str | None = None) -> Iterator[tuple[Vector, Job | str]]:
    """Move each vector of `model_id` to the current revision of that model, or of the model `to`.

    Yields each vector with its new job, or with the reason why it has none. Running it again
    takes up only the vectors that have not moved.
    """
    target = get_base_model(to or model_id)
    old = list(_old_entries(model_id, target))
    behind = Vector.objects.filter(Q(base_model__in=old) | Q(live_version__base_model__in=old))
    for vector in list(behind.select_related("organisation").order_by("id")):
        try:
            yield vector, _retrain(Actor.system(vector.organisation), vector.name, old, target)
        except ServiceError as refusal:
            yield vector, refusal.message


def labels_left_behind(*, model_id: str, to: str | None = None) -> QuerySet[Label]:
    """Those that still need the old inference workers."""
    old = _old_entries(model_id, get_base_model(to or model_id))
    labels = Label.objects.filter(version__base_model__in=old)
    return labels.select_related("vector__organisation", "version").order_by("vector", "name")


def _old_entries(model_id: str, target: BaseModelEntry) -> QuerySet[BaseModelEntry]:
    return BaseModelEntry.objects.filter(model_id=model_id).exclude(pk=target.pk)


@transaction.atomic
def _retrain(
    actor: Actor, name: str, old: list[BaseModelEntry], target: BaseModelEntry
) -> Job | str:
    vector = lock_vector(actor=actor, name=name)
    latest = vector.jobs.get(number=vector.job_count)
    if latest.is_active and latest.base_model not in old:
        return "a job on another revision or model is under way."

    # An edit under way starts again on the new model. Otherwise what serves is what moves: the
    # newest edit may be staged, held or rolled back, and must not go live through an upgrade.
    live = vector.live_version
    source = latest if live is None or latest.is_active else live
    if vector.base_model in old:
        vector.base_model = target
    if source.base_model not in old or (live is None and latest.status == Status.CANCELLED):
        vector.save(update_fields=["base_model"])
        return "nothing of it is live on the old model, so only its next edit moves."
    require_fit(source.recipe, target)
    cancel_active_jobs(vector, code="superseded", message="The base model was upgraded.")
    job = Job(
        kind=Kind.RETRAIN,
        recipe_id=source.recipe_id,
        base_model=target,
        method=source.method,
        effort=source.effort,
        promote=source is live or latest.promote,
    )
    start_job(actor, vector, job)
    actor.record("vector.retrained", name, job=job.id, base_model=str(target))
    return job
