"""Input rules are pydantic models, which the API and the dashboard both read through `parse`."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from apps.common.errors import Invalid

NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_NAME_RULE = "use 1 to 64 letters, digits, dots, hyphens or underscores, a letter or digit first"
LABEL_PATTERN = r"[A-Za-z][A-Za-z0-9._-]{0,63}"
_LABEL_RULE = "use 1 to 64 letters, digits, dots, hyphens or underscores, a letter first"
_MAX_FIELDS = 100
_LINE = r"^[^\x00-\x1f]*$"

_PATTERN_RULES = {
    f"^{NAME_PATTERN}$": _NAME_RULE,
    f"^{LABEL_PATTERN}$": _LABEL_RULE,
    _LINE: "use one line of text, without control characters",
}

VectorName = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
LabelName = Annotated[str, Field(pattern=f"^{LABEL_PATTERN}$")]
Line = Annotated[str, Field(pattern=_LINE)]
Title = Annotated[
    Line,
    Field(min_length=1, max_length=100),
    BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value),
]


class Input(BaseModel):
    # A misspelt `secrets` must be an error, not a secret left unprotected.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _has_few_fields(cls, fields: object) -> object:
        # Pydantic would build an error for every unknown field.
        if isinstance(fields, dict) and len(fields) > _MAX_FIELDS:
            raise ValueError(f"it has more than {_MAX_FIELDS} fields")
        return fields


InputT = TypeVar("InputT", bound=BaseModel)


def parse(rules: type[InputT], fields: object) -> InputT:
    """Validate `fields`, or raise Invalid naming the first field at fault."""
    if not isinstance(fields, dict):
        raise Invalid("The request body must be a JSON object.", code="invalid_json")
    try:
        return rules.model_validate(fields)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
    param = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in first["loc"])[1:200]
    if first["type"] == "string_pattern_mismatch":
        reason = _PATTERN_RULES.get(first["ctx"]["pattern"], first["msg"])
    elif first["type"] == "extra_forbidden":
        reason = "no such field"
    else:
        reason = first["msg"].removeprefix("Value error, ")
    raise Invalid(f"{param or 'The request'}: {reason}.", param=param or None)
