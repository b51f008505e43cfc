"""`tools` and `response_format`, through vLLM's own grammars and tool-call parsers."""

import secrets
from collections.abc import Sequence

from pydantic import ValidationError
from transformers import PreTrainedTokenizerBase
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.exceptions import VLLMClientError
from vllm.parser import Parser, ParserManager
from vllm.sampling_params import SamplingParams
from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar

from gpu_worker.protocol.chat import ChatError, ChatRequest
from gpu_worker.protocol.errors import ModelError
from gpu_worker.serving.engine import MessagePart, OutputFormat, refuse_tools

_TOOL_FIELDS = {"tools", "tool_choice", "parallel_tool_calls"}
# Text in a chat template that tells how the model writes a call.
_PARSER_BY_MARKER = {"<tool_call>": "hermes", "<|python_tag|>": "llama3_json"}


class ToolCalls(OutputFormat):
    def __init__(self, parser: Parser, request: ChatCompletionRequest) -> None:
        self._parser, self._request = parser, parser.adjust_request(request)
        self.grammar = self._request.extract_structured_outputs()
        self.keeps_control_tokens = not self._request.skip_special_tokens
        self._max_calls = None if request.parallel_tool_calls else 1

    def read(self, text: str, tokens: Sequence[int]) -> MessagePart:
        _, content, calls = self._parser.parse(text, self._request, True, tokens)
        if not calls:
            return {"content": content or ""}
        tool_calls = [
            {
                "id": call.id or f"call_{secrets.token_hex(12)}",
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for call in calls[: self._max_calls]
        ]
        return {"content": content or None, "tool_calls": tool_calls}

    def read_delta(self, text: str, tokens: Sequence[int], finished: bool) -> MessagePart:
        delta = self._parser.parse_delta(text, list(tokens), self._request, [], finished=finished)
        if delta is None:
            return {}
        calls = [
            call.model_dump(exclude_none=True)
            for call in delta.tool_calls
            if self._max_calls is None or call.index < self._max_calls
        ]
        return {k: v for k, v in {"content": delta.content, "tool_calls": calls}.items() if v}


class OutputFormats:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, parser_name: str | None) -> None:
        self._tokenizer = tokenizer
        template = str(tokenizer.chat_template)
        known = (name for marker, name in _PARSER_BY_MARKER.items() if marker in template)
        try:
            self._parser_class = ParserManager.get_parser(
                parser_name or next(known, None), enable_auto_tools=True, tokenizer=tokenizer
            )
        except TypeError as error:
            raise ModelError(str(error)) from error
        # A template that never shows the tools would have the model guess at them.
        self._takes_tools = self._parser_class is not None and "tools" in template

    def for_request(self, request: ChatRequest) -> OutputFormat:
        if not self._takes_tools:
            refuse_tools(request, "this model is not set up for tools")
        if not request.offered_tools and request.response_format.type == "text":
            return OutputFormat()
        try:
            return self._constrained(request)
        except (VLLMClientError, ValidationError, ValueError) as error:
            param = "tools" if request.offered_tools else "response_format"
            raise ChatError(f"The schema in {param} cannot be used: {error}", param=param) from None

    def _constrained(self, request: ChatRequest) -> OutputFormat:
        fields = {"response_format", *(_TOOL_FIELDS if request.offered_tools else ())}
        native = ChatCompletionRequest(
            messages=[], **request.model_dump(include=fields, exclude_none=True)
        )
        form = OutputFormat()
        if request.offered_tools:
            form = ToolCalls(self._parser_class(self._tokenizer, native.tools), native)
        else:
            form.grammar = native.extract_structured_outputs()
        if form.grammar is not None:
            validate_xgrammar_grammar(SamplingParams(structured_outputs=form.grammar))
        return form
