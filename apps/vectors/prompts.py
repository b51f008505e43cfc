"""What can be said of a prompt before training: whether it fits, and whether it is finished."""

import re
from functools import lru_cache

from tokenizers import Tokenizer

from apps.common.errors import Invalid, Unavailable
from apps.vectors.models import BaseModelEntry, Recipe
from gpu_worker.protocol.errors import ModelError
from gpu_worker.protocol.models import ModelRef, model_file

_ANSWER_TOKENS = 256
_PLACEHOLDER = re.compile(r"\{\{\s*[#$]?\w[\w .|#-]{0,60}\}\}")


def placeholders(prompt: str) -> list[str]:
    """Template slots such as `{{user_name}}`, which a vector would learn as they are written."""
    return list(dict.fromkeys(_PLACEHOLDER.findall(prompt)))


def require_fit(recipe: Recipe, entry: BaseModelEntry) -> None:
    """Raise Invalid unless the model can read the prompt together with each question."""
    length = _count_tokens(recipe.system_prompt, entry)
    room = entry.max_prompt_tokens
    if length > room:
        raise _too_long("system_prompt", length, f"{entry.model_id} allows {room}")

    room = entry.context_length - length - _ANSWER_TOKENS
    questions = {f"questions[{index}]": text for index, text in enumerate(recipe.questions)}
    for index, check in enumerate(recipe.checks):
        questions[f"checks[{index}].question"] = check["question"]
    for param, text in questions.items():
        # A token is at least a byte, so short texts need no counting.
        if len(text.encode()) > room and (length := _count_tokens(text, entry)) > room:
            raise _too_long(param, length, f"the prompt leaves room for {room}")


def _too_long(param: str, length: int, limit: str) -> Invalid:
    message = f"{param}: it is {length} tokens long, and {limit}."
    return Invalid(message, param=param, code="context_length_exceeded")


def _count_tokens(text: str, entry: BaseModelEntry) -> int:
    try:
        tokenizer = _tokenizer(entry.ref)
    except ModelError as error:
        raise Unavailable(f"The tokenizer of {entry.model_id} cannot be read just now.") from error
    return len(tokenizer.encode(text, add_special_tokens=False))


@lru_cache(maxsize=8)
def _tokenizer(ref: ModelRef) -> Tokenizer:
    tokenizer = Tokenizer.from_file(str(model_file(ref, "tokenizer.json")))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True  # a control token in a prompt stays text
    return tokenizer
