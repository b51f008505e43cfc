"""Chat, in OpenAI's format."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

from sysvec._modes import Mode, call, iteration
from sysvec._objects import Data, Resource, route

Messages = str | Sequence[Mapping[str, Any]]

_PATH = route("chat", "completions")


class ChatOptions(TypedDict, total=False):
    max_tokens: int | None
    max_completion_tokens: int | None
    temperature: float | None
    top_p: float | None
    frequency_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    n: int | None
    stop: str | list[str] | None
    tools: list[dict[str, Any]]
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any]
    parallel_tool_calls: bool
    response_format: dict[str, Any]
    stream_options: dict[str, bool]


class TokenUsage(Data):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Message(Data):
    role: str = "assistant"
    content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None


class Choice(Data):
    index: int
    message: Message
    finish_reason: str


class ChunkChoice(Data):
    index: int
    delta: Message
    finish_reason: str | None = None


class Completion(Data):
    """`model` names the version that answered, such as `support@3`."""

    id: str
    model: str
    created: int
    choices: list[Choice]
    usage: TokenUsage

    @property
    def text(self) -> str:
        """The first choice's answer."""
        return self.choices[0].message.content or ""


class Chunk(Data):
    id: str
    model: str
    created: int
    choices: list[ChunkChoice]
    usage: TokenUsage | None = None

    @property
    def text(self) -> str:
        """What this chunk adds to the first choice's answer."""
        return "".join(choice.delta.content or "" for choice in self.choices if choice.index == 0)


class Chat(Resource[Mode]):
    """`model` is `name`, `name@3`, `name@label` or a base model's id.

    `messages` is OpenAI's list, or a string for one message from the user.
    """

    @call
    async def create(
        self, model: str, messages: Messages, **options: Unpack[ChatOptions]
    ) -> Completion:
        body = _body(model, messages, options)
        return await self._session.fetch(Completion, "POST", _PATH, json=body)

    @iteration
    def stream(
        self, model: str, messages: Messages, **options: Unpack[ChatOptions]
    ) -> AsyncGenerator[Chunk, None]:
        """The answer as it is written. One that is cut short raises an error."""
        body = {**_body(model, messages, options), "stream": True}
        return self._session.events(Chunk, _PATH, body)


def _body(model: str, messages: Messages, options: ChatOptions) -> dict[str, Any]:
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    return {"model": model, "messages": messages, **options}
