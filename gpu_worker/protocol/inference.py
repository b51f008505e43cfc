"""The HTTP contract between the gateway and an inference worker.

The gateway posts a `WorkerRequest` to `CHAT_PATH` with `Authorization: Bearer <worker token>`.

- A status other than 200 carries `ChatError.body()`. A 401 means that the tokens differ; any other
  is meant for the caller, as is the `Retry-After` header of a 503.
- A plain request's 200 carries OpenAI's `chat.completion`, with `usage`.
- A streamed request's 200 carries one `Frame` a line. The last payload is `DONE` or an error body,
  and that frame has `last` set: a stream that ends without it means that the worker died.

Closing the connection cancels the request. `/healthz`, `/readyz` and `/metrics` need no token.
"""

from typing import NamedTuple, Self

from pydantic import BaseModel, Field

from gpu_worker.protocol.chat import ChatRequest
from gpu_worker.protocol.models import ModelRef

CHAT_PATH = "/chat"
DONE = "[DONE]"


class WorkerRequest(BaseModel):
    """`chat.model` is only echoed. `artifact` is a content hash, or None for unsteered chat.

    Requests share cached KV state only if both `tenant` (any stable id) and `artifact` are equal.
    """

    chat: ChatRequest
    base_model: ModelRef
    tenant: str = Field(min_length=1, max_length=128)
    artifact: str | None = Field(pattern=r"^[0-9a-f]{64}$")


class Frame(NamedTuple):
    """The data of one server-sent event, with the usage so far, so that a cut stream is billed."""

    prompt_tokens: int
    completion_tokens: int
    last: bool
    payload: str  # ASCII with no line break

    def to_line(self) -> str:
        return f"{self.prompt_tokens} {self.completion_tokens} {self.last:d} {self.payload}\n"

    @classmethod
    def from_line(cls, line: str) -> Self:
        prompt, completion, last, payload = line.rstrip("\n").split(" ", 3)
        return cls(int(prompt), int(completion), last == "1", payload)
