"""One request's answers as they grow, and their form on the wire."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from typing import Any

from gpu_worker.protocol.chat import ChatError, ChatRequest
from gpu_worker.protocol.inference import DONE, Frame
from gpu_worker.serving.engine import Engine, MessagePart, OutputFormat
from gpu_worker.serving.text import Detokenizer, StopFilter

_to_json = json.JSONEncoder(separators=(",", ":")).encode


class Choice:
    """One answer. Plain and streamed replies both read this text, so they cannot differ."""

    def __init__(
        self, index: int, engine: Engine, request: ChatRequest, form: OutputFormat, limit: int
    ) -> None:
        self.index, self.form = index, form
        self.tokens: list[int] = []
        self.finish_reason: str | None = None
        self._limit, self._stop_tokens = limit, engine.stop_tokens
        tokenizer = engine.chat.tokenizer.backend_tokenizer
        self._detokenizer = Detokenizer(tokenizer, form.keeps_control_tokens)
        self._stops = StopFilter(request.stop)
        self._pieces: list[str] = []  # one for each token
        self._sent = 0
        self._called_tools = False

    def add(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            self.tokens.append(token)
            is_stop = token in self._stop_tokens
            text = "" if is_stop else self._detokenizer.push(token)
            if final := is_stop or len(self.tokens) == self._limit:
                text += self._detokenizer.rest()
            self._pieces.append(self._stops.push(text, final))
            if final or self._stops.stopped:
                self.finish_reason = "stop" if is_stop or self._stops.stopped else "length"
                return

    def whole(self) -> dict[str, Any]:
        message = self._note(self.form.read("".join(self._pieces), self.tokens))
        return self._entry(self._reason(), message={"role": "assistant", **message})

    def new_deltas(self) -> Iterator[dict[str, Any]]:
        start, end = self._sent, len(self.tokens)
        if start == end:
            return
        self._sent, finished = end, self.finish_reason is not None
        if start == 0:
            yield self._entry(None, delta={"role": "assistant", "content": ""})
        text = "".join(self._pieces[start:])
        if delta := self.form.read_delta(text, self.tokens[start:], finished):
            yield self._entry(None, delta=self._note(delta))
        if finished:
            yield self._entry(self._reason(), delta={})

    def _note(self, part: MessagePart) -> MessagePart:
        self._called_tools |= "tool_calls" in part
        return part

    def _reason(self) -> str | None:
        called = self._called_tools and self.finish_reason == "stop"
        return "tool_calls" if called else self.finish_reason

    def _entry(self, reason: str | None, **part: MessagePart) -> dict[str, Any]:
        return {"index": self.index, **part, "logprobs": None, "finish_reason": reason}


class Reply:
    def __init__(self, request: ChatRequest, prompt_tokens: int, choices: list[Choice]) -> None:
        self.prompt_tokens, self.choices = prompt_tokens, choices
        self._include_usage = request.stream_options.include_usage
        self._head = {
            "id": f"chatcmpl-{secrets.token_hex(16)}",
            "object": "chat.completion.chunk" if request.stream else "chat.completion",
            "created": int(time.time()),
            "model": request.model,
        }

    @property
    def completion_tokens(self) -> int:
        return sum(len(choice.tokens) for choice in self.choices)

    def whole(self) -> str:
        choices = [choice.whole() for choice in self.choices]
        return _to_json({**self._head, "choices": choices, "usage": self._usage()})

    def new_frames(self) -> str:
        """Everything that has been written since the last call."""
        no_usage = {"usage": None} if self._include_usage else {}
        entries = [entry for choice in self.choices for entry in choice.new_deltas()]
        chunks = ({**self._head, "choices": [entry], **no_usage} for entry in entries)
        return "".join(self._frame(_to_json(chunk)) for chunk in chunks)

    def closing_frames(self) -> str:
        chunk: dict[str, object] = {**self._head, "choices": [], "usage": self._usage()}
        usage = self._frame(_to_json(chunk)) if self._include_usage else ""
        return usage + self._frame(DONE, last=True)

    def error_frame(self, error: ChatError) -> str:
        return self._frame(_to_json(error.body()), last=True)

    def _frame(self, payload: str, last: bool = False) -> str:
        return Frame(self.prompt_tokens, self.completion_tokens, last, payload).to_line()

    def _usage(self) -> dict[str, int]:
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.prompt_tokens + self.completion_tokens,
        }
