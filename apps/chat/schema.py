"""The chat route's part of the OpenAPI schema, which drf-spectacular cannot find by itself."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import models_json_schema

from gpu_worker.protocol.chat import ChatRequest, ToolCall

_COMPONENTS = "#/components/schemas/"
_DESCRIPTION = """\
OpenAI's chat API. `model` is `name`, `name@3`, `name@label`, or a base model's id for unsteered
chat. A system message is applied on top of the vector; one that repeats the vector's own prompt
is refused. With `stream`, the answer is server-sent `chat.completion.chunk` events, and ends with
`[DONE]` or with an event that holds an `error`.
"""


class Answer(BaseModel):
    role: Literal["assistant"]
    content: str | None
    tool_calls: list[ToolCall] | None = None


class Choice(BaseModel):
    index: int
    message: Answer
    finish_reason: Literal["stop", "length", "tool_calls"]


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str = Field(description="The version that answered, such as `support@3`.")
    choices: list[Choice]
    usage: Usage


def add_chat_route(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """A postprocessing hook."""
    references, definitions = models_json_schema(
        [(ChatRequest, "validation"), (Completion, "validation")],
        ref_template=_COMPONENTS + "chat.{model}",
    )
    for name, schema in definitions["$defs"].items():
        result["components"]["schemas"][f"chat.{name}"] = schema
    example = {"model": "support", "messages": [{"role": "user", "content": "Hello"}]}
    request = {"schema": references[ChatRequest, "validation"], "example": example}
    answers = {
        "application/json": {"schema": references[Completion, "validation"]},
        "text/event-stream": {"schema": {}},
    }
    errors = {"application/json": {"schema": {"$ref": _COMPONENTS + "Error"}}}
    result["paths"]["/v1/chat/completions"] = {
        "post": {
            "operationId": "chat_completions_create",
            "summary": "Chat with a vector",
            "description": _DESCRIPTION,
            "tags": ["chat"],
            "security": [{"apiKey": []}],
            "requestBody": {"required": True, "content": {"application/json": request}},
            "responses": {
                "200": {"description": "The answer.", "content": answers},
                "default": {"description": "A refusal or a failure.", "content": errors},
            },
        }
    }
    return result
