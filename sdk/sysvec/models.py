"""What there is to chat with, and to train on."""

from collections.abc import AsyncGenerator
from urllib.parse import quote

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, route


class Model(Data):
    id: str
    created: int
    owned_by: str


class BaseModelInfo(Data):
    id: str
    revision: str
    context_length: int
    max_prompt_tokens: int
    default: bool


class Models(Resource[Mode]):
    @call
    async def get(self, model: str) -> Model:
        """Raises NotFoundError unless this key can chat with `model`."""
        path = f"{route('models')}/{quote(model, safe='')}"  # a base model's id holds slashes
        return await self._session.fetch(Model, "GET", path)

    @iteration
    def list(self) -> AsyncGenerator[Model, None]:
        """The base models and live vectors that this key can chat with."""
        return self._session.pages(Model, route("models"))


class BaseModels(Resource[Mode]):
    @iteration
    def list(self) -> AsyncGenerator[BaseModelInfo, None]:
        return self._session.pages(BaseModelInfo, route("base_models"))
