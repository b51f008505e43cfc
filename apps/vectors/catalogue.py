"""The base models that the operator offers."""

import math
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.db import transaction
from django.db.models import QuerySet
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from apps.common.errors import Invalid, Unavailable
from apps.common.inputs import Input, parse
from apps.vectors.models import BaseModelEntry
from gpu_worker.protocol.models import ModelRef, context_length, resolve_model
from gpu_worker.protocol.training import DpoPreset

_PAPER_LLAMA = DpoPreset(layer=15, alpha=1.0, epochs=25, learning_rate=5e-4, warmup_steps=100)
_PAPER_MISTRAL = DpoPreset(layer=13, alpha=2.5, epochs=5, learning_rate=5e-4, warmup_steps=100)
_SMOLLM2 = DpoPreset(learning_rate=0.15)

# What a model's entry starts with. The first three are from section 4.1 of the paper.
PRESETS = {
    "meta-llama/Llama-2-7b-chat-hf": _PAPER_LLAMA,
    "meta-llama/Meta-Llama-3-8B-Instruct": _PAPER_LLAMA,
    "mistralai/Mistral-7B-Instruct-v0.2": _PAPER_MISTRAL,
    "HuggingFaceTB/SmolLM2-135M-Instruct": _SMOLLM2,
    "HuggingFaceTB/SmolLM2-360M-Instruct": _SMOLLM2,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": _SMOLLM2,
}


class _DpoSettings(Input, allow_inf_nan=False):
    """What an operator may set of a `DpoPreset`. A mistake here would fail every dpo job."""

    layer: NonNegativeInt | None
    alpha: PositiveFloat
    epochs: PositiveInt
    learning_rate: PositiveFloat
    warmup_steps: NonNegativeInt | None


def list_base_models() -> QuerySet[BaseModelEntry]:
    return BaseModelEntry.objects.filter(is_current=True).order_by("model_id")


def get_base_model(model_id: str | None) -> BaseModelEntry:
    """The revision of `model_id` that new jobs train on. None asks for the default model."""
    if model_id is None:
        if entry := list_base_models().filter(is_default=True).first():
            return entry
        raise Unavailable("The operator has not set up a default base model.")
    if entry := list_base_models().filter(model_id=model_id).first():
        return entry
    offered = ", ".join(list_base_models().values_list("model_id", flat=True)) or "none yet"
    message = f"base_model: {model_id} is not offered here. The models are: {offered}."
    raise Invalid(message, param="base_model", code="model_not_found")


def set_base_model(
    *,
    model_id: str,
    revision: str | None = None,
    inference_url: str | None = None,
    default: bool = False,
    work_scale: float | None = None,
    question_writer: str | None = None,
    dpo: dict[str, Any] | None = None,
) -> BaseModelEntry:
    """Add a model or change it; what is not given stays. An empty `question_writer` clears it.

    A model from the hub keeps its revision until another is named, so it never changes under
    its vectors. A folder is whatever it holds now.
    """
    same_model = BaseModelEntry.objects.filter(model_id=model_id)
    known = same_model.order_by("-is_current", "-id").first()
    if known and revision is None and not Path(model_id).is_dir():
        ref = known.ref
    else:
        ref = resolve_model(model_id, revision)
    entry = same_model.filter(revision=ref.revision).first() or _new_entry(ref, known)

    if inference_url is not None:
        entry.inference_url = inference_url.rstrip("/")
    if work_scale is not None:
        entry.work_scale = work_scale
    if question_writer is not None:
        writer = resolve_model(question_writer).model_dump() if question_writer else None
        entry.question_writer = writer
    entry.dpo = parse(_DpoSettings, entry.dpo_preset.model_dump() | (dpo or {})).model_dump()
    _validate(entry)

    with transaction.atomic():
        defaults = BaseModelEntry.objects.filter(is_default=True)
        entry.is_current = True
        entry.is_default = default or not defaults.exclude(model_id=model_id).exists()
        same_model.update(is_current=False)
        if entry.is_default:
            defaults.update(is_default=False)
        entry.save()
    return entry


def retire_base_model(*, model_id: str) -> None:
    """Take no new jobs on a model. Its versions serve for as long as its workers run."""
    entry = get_base_model(model_id)
    if entry.is_default:
        raise Invalid(f"{model_id} is the default. Make another model the default first.")
    entry.is_current = False
    entry.save(update_fields=["is_current"])


def _new_entry(ref: ModelRef, predecessor: BaseModelEntry | None) -> BaseModelEntry:
    entry = BaseModelEntry(
        model_id=ref.id,
        revision=ref.revision,
        context_length=context_length(ref),
        dpo=PRESETS.get(ref.id, DpoPreset()).model_dump(),
    )
    if predecessor:
        for field in ("inference_url", "dpo", "work_scale", "question_writer"):
            setattr(entry, field, getattr(predecessor, field))
    return entry


def _validate(entry: BaseModelEntry) -> None:
    url = urlsplit(entry.inference_url)
    if url.scheme not in ("http", "https") or not url.hostname:
        message = "Give the http(s) address of the model's inference workers."
        raise Invalid(message, param="inference_url")
    if not 0 < entry.work_scale < math.inf:
        raise Invalid("The work scale must be above zero.", param="work_scale")
    if entry.max_prompt_tokens <= 0:
        raise Invalid(f"A context of {entry.context_length} tokens leaves no room for a prompt.")
