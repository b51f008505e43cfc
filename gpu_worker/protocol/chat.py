"""OpenAI's chat request as this service accepts it, and the errors that it answers with."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_MESSAGES = 4096
MAX_CHOICES = 32
MAX_STOPS = 16
MAX_STOP_LENGTH = 256
MAX_TOOLS = 128
MAX_SCHEMA_LENGTH = 128 * 1024

# Fields that would change the answer, each with the values that ask for nothing.
# Log-probabilities and biases are what an attacker needs to fit a copy of a vector.
_REFUSED_UNLESS: dict[str, tuple[object, ...]] = {
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "functions": ([],),
    "function_call": ("none",),
    "audio": (),
    "modalities": (["text"],),
    "web_search_options": (),
    "reasoning_effort": ("none",),
    "verbosity": ("medium",),
}


class ChatError(Exception):
    """A refusal or failure in OpenAI's shape. Its message never quotes the conversation."""

    def __init__(
        self, message: str, *, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def from_validation(cls, error: ValidationError) -> Self:
        first = error.errors(include_input=False)[0]
        # Pydantic also lists the union members that it tried, which are not fields.
        path = first["loc"][:1] if first["loc"][:1] == ("tool_choice",) else first["loc"]
        param = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")
        reason = first["msg"].removeprefix("Value error, ")
        return cls(f"{param or 'The request body'}: {reason}.", param=param or None)

    def body(self) -> dict[str, dict[str, str | None]]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {
            "error": {"type": kind, "message": str(self), "param": self.param, "code": self.code}
        }


def _join_parts(content: object) -> object:
    if not isinstance(content, list):
        return content
    texts = []
    for part in content:
        if not isinstance(part, dict) or part.get("type") not in ("text", "refusal"):
            raise ValueError("this model reads only content parts of type 'text'")
        if not isinstance(text := part.get(part["type"]), str):
            raise ValueError(f"a content part needs a string under '{part['type']}'")
        texts.append(text)
    return "\n".join(texts)


def _short_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(schema)) > MAX_SCHEMA_LENGTH:
        raise ValueError(f"a schema may take {MAX_SCHEMA_LENGTH} characters at most")
    return schema


_Schema = Annotated[dict[str, Any], AfterValidator(_short_schema)]


class _Fields(BaseModel, strict=True, serialize_by_alias=True):
    """Unknown fields are ignored, and null means the default."""

    @field_validator("*", mode="wrap")
    @classmethod
    def _null_is_default(
        cls, value: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> object:
        field = cls.model_fields[str(info.field_name)]
        if value is None and not field.is_required():
            return field.get_default()
        return validate(value)


class FunctionCall(_Fields):
    name: str
    arguments: str


class ToolCall(_Fields):
    id: str
    type: Literal["function"] = "function"
    function: FunctionCall


class Message(_Fields):
    """After validation `content` is one string, and a `developer` message is a `system` one."""

    role: Annotated[
        Literal["system", "developer", "user", "assistant", "tool"],
        AfterValidator(lambda role: "system" if role == "developer" else role),
    ]
    content: Annotated[
        str | None, BeforeValidator(_join_parts, json_schema_input_type=str | list[dict] | None)
    ] = None
    tool_calls: list[ToolCall] = Field([], max_length=MAX_TOOLS)
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.content is None and self.role != "assistant":
            raise ValueError(f"a {self.role} message needs content")
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant message may hold tool_calls")
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("a tool message needs a tool_call_id")
        return self


class Function(_Fields):
    name: str = Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    description: str | None = None
    parameters: _Schema | None = None
    strict: bool | None = None


class Tool(_Fields):
    type: Literal["function"]
    function: Function


class JsonSchema(_Fields):
    name: str = "response"
    definition: _Schema = Field(alias="schema")


class ResponseFormat(_Fields):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: JsonSchema | None = None

    @model_validator(mode="after")
    def _has_its_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None:
            raise ValueError("the type json_schema needs a json_schema")
        return self


class StreamOptions(_Fields):
    include_usage: bool = False


class ChatRequest(_Fields):
    model: str = Field(min_length=1, max_length=512)
    messages: list[Message] = Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1.0, ge=0, le=2)
    top_p: float = Field(1.0, ge=0, le=1)
    frequency_penalty: float = Field(0.0, ge=-2, le=2)
    presence_penalty: float = Field(0.0, ge=-2, le=2)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    stop: Annotated[
        list[Annotated[str, Field(max_length=MAX_STOP_LENGTH)]],
        Field(max_length=MAX_STOPS),
        BeforeValidator(
            lambda stop: [stop] if isinstance(stop, str) else stop,
            json_schema_input_type=str | list[str] | None,
        ),
    ] = []
    tools: list[Tool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Literal["none", "auto", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    response_format: ResponseFormat = ResponseFormat()

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, fields: object) -> object:
        if isinstance(fields, dict):
            for name, harmless in _REFUSED_UNLESS.items():
                if fields.get(name) not in (None, *harmless):
                    raise unsupported(name, "this service does not offer it")
        return fields

    @model_validator(mode="after")
    def _chooses_a_listed_tool(self) -> Self:
        names = {tool.function.name for tool in self.tools}
        choice = self.tool_choice
        if (choice == "required" and not names) or (
            isinstance(choice, Tool) and choice.function.name not in names
        ):
            raise ChatError(
                "tool_choice asks for a tool that is not in tools.", param="tool_choice"
            )
        return self

    @property
    def token_limit(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def offered_tools(self) -> list[Tool]:
        return [] if self.tool_choice == "none" else self.tools


def unsupported(param: str, reason: str, what: str | None = None) -> ChatError:
    message = f"Remove {what or param}: {reason}."
    return ChatError(message, param=param, code="unsupported_parameter")


def parse_chat_request(body: bytes) -> ChatRequest:
    """Validate a request's raw body, or raise a ChatError that names the field."""
    if len(body) > MAX_BODY_BYTES:
        message = f"The request is larger than {MAX_BODY_BYTES} bytes."
        raise ChatError(message, status=413, code="request_too_large")
    try:
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        raise ChatError.from_validation(error) from None
