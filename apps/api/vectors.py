from collections.abc import Sequence
from typing import Annotated

from django.db.models import Prefetch, prefetch_related_objects
from django.http import HttpResponse
from django.urls import path
from pydantic import Field

from apps.api import schemas
from apps.api.base import ApiView, operation, reply
from apps.api.paging import PageQuery, paginate
from apps.common.errors import Invalid
from apps.common.ids import is_id
from apps.common.inputs import Line, VectorName
from apps.jobs.queue import add_estimates
from apps.jobs.reading import latest_jobs
from apps.vectors.catalogue import list_base_models
from apps.vectors.inputs import NewVector, VectorEdit
from apps.vectors.models import Label, Vector
from apps.vectors.reading import get_vector, list_vectors, read_recipe
from apps.workflows.erase import delete_vector
from apps.workflows.submit import Submission, create_vector, update_vector

IF_MATCH = {"If-Match": "The vector's `etag`. If it has been edited since, the reply is 412."}


class VectorQuery(PageQuery):
    after: VectorName | None = Field(
        None, description="The id or name of the last vector of the page before."
    )


class BaseModelQuery(PageQuery):
    after: Annotated[Line, Field(max_length=255)] | None = None


class Vectors(ApiView):
    @operation("List vectors", query=VectorQuery, responses={200: schemas.VectorList})
    def get(self, query: VectorQuery) -> schemas.VectorList:
        vectors = list_vectors(actor=self.actor)
        if query.after and not is_id(query.after):
            query.after = vectors.filter(name=query.after).values_list("id", flat=True).first()
            if query.after is None:
                raise Invalid("after: there is no vector of that name.", param="after")
        page, has_more = paginate(vectors, query)
        return schemas.VectorList(data=_with_latest_jobs(page), has_more=has_more)

    @operation("Create a vector", body=NewVector, responses={202: schemas.SubmittedVector})
    def post(self, body: NewVector) -> HttpResponse:
        return _submitted(create_vector(actor=self.actor, data=body))


class OneVector(ApiView):
    @operation("Read a vector", responses={200: schemas.Vector})
    def get(self, name: str) -> HttpResponse:
        vector = get_vector(actor=self.actor, name=name)
        return reply(_with_latest_jobs([vector])[0], headers=_etag(vector))

    @operation(
        "Edit a vector",
        body=VectorEdit,
        headers=IF_MATCH,
        responses={200: schemas.SubmittedVector, 202: schemas.SubmittedVector},
    )
    def patch(self, name: str, body: VectorEdit) -> HttpResponse:
        """Starts a refit (202) in place of any job under way, unless nothing has changed (200)."""
        if_match = self.request.headers.get("If-Match")
        return _submitted(update_vector(actor=self.actor, name=name, data=body, if_match=if_match))

    @operation("Delete a vector", headers=IF_MATCH, responses={200: schemas.Deleted})
    def delete(self, name: str) -> schemas.Deleted:
        """Erases its prompts, jobs, versions, training data and artifacts."""
        delete_vector(actor=self.actor, name=name, if_match=self.request.headers.get("If-Match"))
        return schemas.Deleted(name=name)


class NewestPrompt(ApiView):
    @operation("Read the newest prompt", responses={200: schemas.Prompt})
    def get(self, name: str) -> HttpResponse:
        """The last one submitted, whether or not its job succeeded. The read is logged."""
        vector = get_vector(actor=self.actor, name=name)
        recipe = read_recipe(actor=self.actor, source=vector)
        return reply(schemas.Prompt.model_validate(recipe), headers=_etag(vector))


class BaseModels(ApiView):
    @operation("List base models", query=BaseModelQuery, responses={200: schemas.BaseModelList})
    def get(self, query: BaseModelQuery) -> schemas.BaseModelList:
        return schemas.BaseModelList.of(list_base_models(), query)


def _with_latest_jobs(vectors: Sequence[Vector]) -> list[schemas.Vector]:
    _load_labels(vectors)
    jobs = latest_jobs(vectors)
    add_estimates(jobs.values())
    shown = [schemas.Vector.model_validate(vector) for vector in vectors]
    for vector in shown:
        if job := jobs.get(vector.id):  # missing only if the vector was erased a moment ago
            vector.job = schemas.Job.model_validate(job)
    return shown


def _submitted(submission: Submission) -> HttpResponse:
    _load_labels([submission.vector])
    shown = schemas.SubmittedVector.model_validate(submission.vector)
    shown.warnings = [schemas.Notice(**warning) for warning in submission.warnings]
    if submission.job:
        add_estimates([submission.job])
        shown.job = schemas.Job.model_validate(submission.job)
    return reply(shown, 202 if submission.job else 200, _etag(submission.vector))


def _load_labels(vectors: Sequence[Vector]) -> None:
    # Into plain lists: a queryset for each vector would cost more than the query.
    labels = Prefetch("labels", Label.objects.select_related("version"), to_attr="label_rows")
    prefetch_related_objects(vectors, labels)


def _etag(vector: Vector) -> dict[str, str]:
    return {"ETag": f'"{vector.etag}"'}


urlpatterns = [
    path("v1/vectors", Vectors.as_view()),
    path("v1/vectors/<name:name>", OneVector.as_view()),
    path("v1/vectors/<name:name>/prompt", NewestPrompt.as_view()),
    path("v1/base_models", BaseModels.as_view()),
]
