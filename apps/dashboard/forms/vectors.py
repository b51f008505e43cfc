from collections.abc import Callable
from typing import Any, TypeVar

from django import forms

from apps.common.inputs import parse
from apps.dashboard import files
from apps.dashboard.forms.base import Form
from apps.dashboard.templatetags.dashboard import model_name
from apps.vectors.catalogue import list_base_models
from apps.vectors.inputs import MAX_PROMPT_LENGTH, NewVector, VectorEdit
from apps.vectors.models import Recipe, Vector

T = TypeVar("T")

_PROMPT_HINT = "You are the support assistant of …"


class _Text(forms.CharField):
    """A text area. Browsers send its line ends as CRLF."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def _area(rows: int, **attributes: str) -> forms.Textarea:
    # A browser's spelling check may send the text to an outside service.
    return forms.Textarea({"rows": rows, "spellcheck": "false", **attributes})


class PromptForm(Form):
    system_prompt = _Text(required=False, widget=_area(14, placeholder=_PROMPT_HINT))
    prompt_file = forms.FileField(label="Or upload a text file", required=False)

    def clean_prompt_file(self) -> str | None:
        return self._read("prompt_file", lambda data, _: files.read_prompt(data))

    @property
    def prompt(self) -> str:
        return self.cleaned_data["prompt_file"] or self.cleaned_data["system_prompt"]

    def _read(self, field: str, reader: Callable[[bytes, str], T]) -> T | None:
        if not (upload := self.cleaned_data[field]):
            return None
        try:
            return reader(upload.read(), upload.name)
        except files.FileError as error:
            raise forms.ValidationError(f"{upload.name}: {error}") from None


class PreviewForm(PromptForm):
    original = _Text(required=False, max_length=MAX_PROMPT_LENGTH)
    system_prompt = _Text(required=False, max_length=MAX_PROMPT_LENGTH)


class _TrainingForm(PromptForm):
    effort = forms.ChoiceField(
        choices=[("quick", "Quick"), ("standard", "Standard"), ("thorough", "Thorough")],
        initial="standard",
        help_text="More effort trains on more questions and audits with more attacks.",
    )
    base_model = forms.ChoiceField()
    method = forms.ChoiceField(
        choices=[("distill", "Distill: keeps facts and tone"), ("dpo", "DPO: the paper's recipe")]
    )
    promote = forms.BooleanField(
        label="Go live if every check passes", initial=True, required=False
    )
    secrets = _Text(
        required=False,
        widget=_area(3),
        help_text="One a line. Values that the prompt calls confidential, and keys, are "
        "withheld without being listed.",
    )
    questions = forms.FileField(
        required=False, help_text="What your users really ask: JSON Lines, CSV or one a line."
    )
    checks = forms.FileField(
        required=False,
        help_text="Tests that every version must pass: CSV or JSON Lines with question, and "
        "must_contain or must_not_contain.",
    )

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        entries = list_base_models().order_by("-is_default", "model_id")
        offered = entries.values_list("model_id", flat=True)
        ids = dict.fromkeys(filter(None, [self.initial.get("base_model"), *offered]))
        names = [model_name(model_id) for model_id in ids]
        choices = zip(ids, names if len(set(names)) == len(ids) else ids, strict=True)
        self.fields["base_model"].choices = list(choices)  # type: ignore[attr-defined]

    def clean_questions(self) -> list[str] | None:
        return self._read("questions", files.read_questions)

    def clean_checks(self) -> list[dict[str, str]] | None:
        return self._read("checks", files.read_checks)

    @property
    def has_extra_errors(self) -> bool:
        return any(name in self.errors for name in ("secrets", "questions", "checks"))

    @property
    def uploads_to_repeat(self) -> list[str]:
        """A browser empties its file fields when a form comes back with an error."""
        return [str(upload) for upload in self.files.values()]

    def _edit(self) -> dict[str, Any]:
        given = {name: self.cleaned_data[name] for name in VectorEdit.model_fields}
        secrets = [line for line in given["secrets"].split("\n") if line.strip()]
        # A space gets the service's plain word for a blank prompt.
        return given | {"system_prompt": self.prompt or " ", "secrets": secrets}


class CreateForm(_TrainingForm):
    name = forms.CharField(
        widget=forms.TextInput({"placeholder": "support-bot", "autofocus": True}),
        help_text="Your application sends this as the model.",
    )

    def parsed(self) -> NewVector:
        return parse(NewVector, self._edit() | {"name": self.cleaned_data["name"]})


class EditForm(_TrainingForm):
    etag = forms.CharField(widget=forms.HiddenInput)
    drop_questions = forms.BooleanField(required=False)
    drop_checks = forms.BooleanField(required=False)

    def __init__(self, vector: Vector, recipe: Recipe, **options: Any) -> None:
        initial = {
            "etag": vector.etag,
            "system_prompt": recipe.system_prompt,
            "secrets": "\n".join(recipe.secrets),
            "base_model": vector.base_model.model_id,
            "method": vector.method,
            "effort": vector.effort,
        }
        super().__init__(initial=initial, **options)
        self.fields["drop_questions"].label = f"Remove the saved ones ({len(recipe.questions)})"
        self.fields["drop_checks"].label = f"Remove the saved ones ({len(recipe.checks)})"

    def rebase(self) -> None:
        """After someone else's edit: keep what was typed, and the secrets that they listed."""
        lines = f"{self.initial['secrets']}\n{self.cleaned_data['secrets']}".split("\n")
        secrets = "\n".join(dict.fromkeys(filter(None, lines)))
        self.data = {**dict(self.data.items()), "etag": self.initial["etag"], "secrets": secrets}

    def parsed(self) -> VectorEdit:
        edit = self._edit()
        for name in ("questions", "checks"):
            if self.cleaned_data[f"drop_{name}"] and edit[name] is None:
                edit[name] = []
        if "secrets" not in self.changed_data:
            edit["secrets"] = None  # so that one of several lines, given by the API, stays whole
        return parse(VectorEdit, edit)
