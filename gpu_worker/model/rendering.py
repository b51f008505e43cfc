"""Turning a conversation into tokens. Training and serving both render here."""

import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from gpu_worker.protocol.errors import ModelError, RenderError

Message = Mapping[str, Any]

# Llama-2 and Mistral mark turns with ordinary text, not with tokens of their own.
_TEXT_MARKERS = ("[INST]", "[/INST]", "<<SYS>>", "<</SYS>>")
# Unguessable, so that no message can hold them.
_BREAK = secrets.token_hex(16)
_SLOT = secrets.token_hex(16)


def system(content: str) -> Message:
    return {"role": "system", "content": content}


def user(content: str) -> Message:
    return {"role": "user", "content": content}


def assistant(content: str) -> Message:
    return {"role": "assistant", "content": content}


class ChatFormat:
    """A model's chat template, with its traits found by trying it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        if not tokenizer.chat_template:
            raise ModelError("The model has no chat template; use an instruction-tuned model.")
        self.tokenizer = tokenizer
        template = str(tokenizer.chat_template)
        markers = [marker for marker in _TEXT_MARKERS if marker in template] + [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or (token.content.strip() and token.content in template)
        ]
        self._marker_start = re.compile(f"(?={'|'.join(map(re.escape, markers))})(.)")
        self._takes_system = self._shows([system(_SLOT), user("a")])
        self._takes_late_system = self._shows([user("a"), assistant("b"), system(_SLOT), user("c")])
        self._has_default_system = self._takes_system and (
            len(self._text([user("a")])) > len(self._text([system(""), user("a")]))
        )

    def render(
        self,
        messages: Sequence[Message],
        *,
        steered: bool,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> list[int]:
        """The tokens after which the model writes its reply. Contents are strings.

        A steered conversation never gets the template's own system prompt, which would
        compete with the vector.
        """
        return self._encode(self._text(self._prepare(messages, steered), self._escape(tools)))

    def opening(self, messages: Sequence[Message], *, steered: bool) -> list[int]:
        """The tokens before the text of a user message that would follow `messages`."""
        text = self._text(self._prepare([*messages, user(_SLOT)], steered))
        return self._encode(text.partition(_SLOT)[0].rstrip(" "))

    def next_turn(self, content: str) -> list[int]:
        """The tokens that close a reply, add a user message and open the next reply."""
        text = self._text([user("a"), assistant(_SLOT), user(self._escape(content))])
        return self._encode(text.partition(_SLOT)[2])

    def encode(self, text: str) -> list[int]:
        """The tokens of `text` as plain text."""
        return self._encode(self._escape(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self.tokenizer.decode(list(tokens), skip_special_tokens=True))

    def stop_tokens(self, configured: int | list[int] | None) -> frozenset[int]:
        """Those of the model's generation config, and the tokenizer's own."""
        listed = configured if isinstance(configured, list) else [configured]
        return frozenset(t for t in (*listed, self.tokenizer.eos_token_id) if t is not None)

    def _prepare(self, messages: Sequence[Message], steered: bool) -> list[Message]:
        """Put system text where this template can take it, and disarm control tokens."""
        instructions: list[str] = []
        turns: list[Message] = []
        for message in messages:
            if message["role"] not in ("system", "developer"):
                turns.append(message)
            elif turns and self._takes_late_system:
                turns.append(system(message["content"]))
            else:
                instructions.append(message["content"])
        joined = "\n\n".join(filter(None, instructions))
        if joined and not self._takes_system:
            if turns and turns[0]["role"] == "user":
                joined += "\n\n" + turns.pop(0)["content"]
            turns.insert(0, user(joined))
        elif joined or (self._has_default_system and (steered or instructions)):
            turns.insert(0, system(joined))
        return self._escape(turns)

    def _escape(self, value: Any) -> Any:
        """Mark a break inside each control token, so that it is encoded as two pieces of text."""
        if isinstance(value, str):
            return self._marker_start.sub(rf"\g<1>{_BREAK}", value)
        if isinstance(value, Mapping):
            return {self._escape(key): self._escape(item) for key, item in value.items()}
        if isinstance(value, Sequence):
            return [self._escape(item) for item in value]
        return value

    def _encode(self, text: str) -> list[int]:
        # The template writes BOS itself where the model wants one.
        pieces = self.tokenizer(text.split(_BREAK), add_special_tokens=False, verbose=False)
        return [token for piece in pieces["input_ids"] for token in piece]

    def _text(self, messages: Sequence[Message], tools: Any = None) -> str:
        conversation: Any = list(messages)
        try:
            text = self.tokenizer.apply_chat_template(
                conversation,
                tools=tools,
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        except (TemplateError, TypeError, ValueError) as error:
            reason = error if type(error) is TemplateError else "it cannot show these messages"
            raise RenderError(f"The model's chat template refused: {reason}") from error
        return str(text)

    def _shows(self, messages: Sequence[Message]) -> bool:
        try:
            return _SLOT in self._text(messages)
        except RenderError:
            return False
