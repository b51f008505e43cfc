from typing import Literal, Self

from django.urls import path
from pydantic import BaseModel, Field

from apps.api.base import ApiView, operation
from apps.api.paging import Page
from apps.chat.listing import ChatModel, get_model, list_models
from apps.common.inputs import Line


class Model(BaseModel):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str

    @classmethod
    def of(cls, model: ChatModel) -> Self:
        created = int(model.created_at.timestamp())
        return cls(id=model.id, object="model", created=created, owned_by=model.owned_by)


class ModelPage(Page[Model]):
    pass


class ModelQuery(BaseModel):
    # OpenAI's clients read only the first page of this list.
    limit: int = Field(2000, ge=1, le=2000)
    after: Line | None = Field(None, description="The id of the last item of the page before.")


class ModelList(ApiView):
    role = None

    @operation("List what this key can chat with", query=ModelQuery, responses={200: ModelPage})
    def get(self, query: ModelQuery) -> ModelPage:
        models, has_more = list_models(actor=self.actor, after=query.after, limit=query.limit)
        return ModelPage(data=[Model.of(model) for model in models], has_more=has_more)


class ModelDetail(ApiView):
    role = None

    @operation("Check that this key can chat with a model", responses={200: Model})
    def get(self, model: str) -> Model:
        return Model.of(get_model(actor=self.actor, model=model))


urlpatterns = [
    path("v1/models", ModelList.as_view()),
    path("v1/models/<path:model>", ModelDetail.as_view()),
]
