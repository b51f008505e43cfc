"""From a chat request to the tokens that an engine reads."""

from typing import Any

from pydantic_core import from_json

from gpu_worker.protocol.chat import ChatError, ChatRequest, Message
from gpu_worker.protocol.errors import RenderError
from gpu_worker.serving.engine import Engine


class PromptBuilder:
    def __init__(self, engine: Engine) -> None:
        self._chat, self._context = engine.chat, engine.context_length
        self._longest_token = max(map(len, engine.chat.tokenizer.get_vocab()))

    def build(self, request: ChatRequest, *, steered: bool) -> list[int]:
        """Raises a ChatError unless the conversation and its answer fit the model."""
        tools = [tool.model_dump(exclude_none=True) for tool in request.offered_tools]
        characters = len(str(tools)) + sum(map(_length, request.messages))
        # Megabytes take seconds to tokenise, and this bound already tells that they cannot fit.
        if (at_least := characters // self._longest_token) >= self._context:
            raise self._too_long(f"the messages take at least {at_least}")
        try:
            prompt = self._chat.render(
                [_for_template(message) for message in request.messages],
                steered=steered,
                tools=tools or None,
            )
        except RenderError as error:
            raise ChatError(str(error), param="messages") from None
        if len(prompt) >= self._context:
            raise self._too_long(f"the messages take {len(prompt)}")
        if len(prompt) + (request.token_limit or 0) > self._context:
            field = "max_completion_tokens" if request.max_completion_tokens else "max_tokens"
            raise self._too_long(
                f"the messages take {len(prompt)} and {field} asks for {request.token_limit} more"
            )
        return prompt

    def _too_long(self, reason: str) -> ChatError:
        # LiteLLM and LangChain recognise the error by these words of OpenAI's.
        message = f"This model's maximum context length is {self._context} tokens, but {reason}."
        return ChatError(message, param="messages", code="context_length_exceeded")


def _length(message: Message) -> int:
    calls = sum(len(call.function.arguments) for call in message.tool_calls)
    return len(message.content or "") + calls


def _for_template(message: Message) -> dict[str, Any]:
    fields = message.model_dump(exclude_defaults=True)
    fields["content"] = message.content or ""
    for call in fields.get("tool_calls", []):
        call["type"] = "function"
        # Templates take the arguments as an object, where OpenAI sends its JSON. Unlike
        # `json.loads`, this refuses half characters and deep nesting, which break rendering.
        try:
            call["function"]["arguments"] = from_json(call["function"]["arguments"] or "{}")
        except ValueError:
            raise ChatError("A tool call's arguments are not JSON.", param="messages") from None
    return fields
