"""What an owner may submit, with the size of every field."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from apps.common.inputs import Input, Line, VectorName
from gpu_worker.protocol.training import Effort, Method
from gpu_worker.protocol.wording import words

MAX_PROMPT_LENGTH = 200_000
MAX_QUESTIONS = 2_000
MAX_QUESTION_LENGTH = 20_000
MAX_SECRETS = 200
MAX_SECRET_LENGTH = 4_000
MAX_CHECKS = 100
MAX_CHECK_TEXT_LENGTH = 1_000


def _clean(text: str) -> str:
    if "\0" in text:
        raise ValueError("it holds a NUL character, so it is not plain text")
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return text


def _has_words(text: str) -> str:
    if not words(text):
        raise ValueError("it needs a letter or a digit")
    return text.strip()


def _distinct(texts: list[str]) -> list[str]:
    return [text for text in dict.fromkeys(texts) if text.strip()]


_Clean, _NotBlank = AfterValidator(_clean), AfterValidator(_not_blank)

Prompt = Annotated[str, Field(min_length=1, max_length=MAX_PROMPT_LENGTH), _Clean, _NotBlank]
Question = Annotated[str, Field(max_length=MAX_QUESTION_LENGTH), _Clean]
Secret = Annotated[str, Field(max_length=MAX_SECRET_LENGTH), _Clean, AfterValidator(_has_words)]
CheckText = Annotated[str, Field(min_length=1, max_length=MAX_CHECK_TEXT_LENGTH), _Clean, _NotBlank]


class NewCheck(Input):
    """A test that every version must pass. It is never trained on; letter case is ignored."""

    question: Annotated[Question, _NotBlank]
    must_contain: CheckText | None = None
    must_not_contain: CheckText | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if self.must_contain is None and self.must_not_contain is None:
            raise ValueError("give must_contain, must_not_contain or both")
        return self


Questions = Annotated[
    list[Question], Field(max_length=MAX_QUESTIONS, fail_fast=True), AfterValidator(_distinct)
]
Secrets = Annotated[
    list[Secret], Field(max_length=MAX_SECRETS, fail_fast=True), AfterValidator(_distinct)
]
Checks = Annotated[list[NewCheck], Field(max_length=MAX_CHECKS, fail_fast=True)]


class VectorEdit(Input):
    """A field that is omitted or null keeps its value, except `promote`, which is per request."""

    system_prompt: Prompt | None = Field(None, repr=False)
    base_model: Annotated[Line, Field(min_length=1, max_length=255)] | None = None
    questions: Questions | None = Field(
        None, repr=False, description="Messages that real users send, added to the training set."
    )
    secrets: Secrets | None = Field(
        None, repr=False, description="Values in the prompt that the vector must never learn."
    )
    checks: Checks | None = Field(None, repr=False)
    method: Method | None = Field(None, description="A new vector's default is distill.")
    effort: Effort | None = Field(None, description="A new vector's default is standard.")
    promote: StrictBool | None = Field(
        None, description="False trains a version without making it live."
    )


class NewVector(VectorEdit):
    """Only `name` and `system_prompt` are needed."""

    name: VectorName
    system_prompt: Prompt = Field(repr=False)
