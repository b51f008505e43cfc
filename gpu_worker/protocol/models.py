"""Naming a base model exactly, and reading its small files without loading it."""

import hashlib
import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from pydantic import BaseModel

from gpu_worker.protocol.errors import ModelError


class ModelRef(BaseModel, frozen=True):
    """`id` is a hub id or a folder; `revision` is the hub commit or the folder's content hash."""

    id: str
    revision: str


def resolve_model(model_id: str, revision: str | None = None) -> ModelRef:
    """Pin a model to the exact weights that `revision` (default: the newest) names today."""
    if not Path(model_id).is_dir():
        # The hub's cache keeps each file in a folder named after its commit.
        return ModelRef(id=model_id, revision=_file(model_id, revision, "config.json").parent.name)
    digest = hashlib.sha256()
    for path in [
        _file(model_id, None, "config.json"),
        *sorted(Path(model_id).glob("*.safetensors")),
    ]:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    found = digest.hexdigest()[:40]
    if revision not in (None, found):
        raise ModelError(f"The folder {model_id} holds revision {found}, not {revision}.")
    return ModelRef(id=model_id, revision=found)


def model_file(ref: ModelRef, name: str) -> Path:
    """The local path of one of the model's files, such as `tokenizer.json`."""
    return _file(ref.id, ref.revision, name)


def context_length(ref: ModelRef) -> int:
    config = json.loads(model_file(ref, "config.json").read_bytes())
    if "max_position_embeddings" not in config:
        raise ModelError(f"{ref.id} states no context length. Use a text-only decoder model.")
    return int(config["max_position_embeddings"])


def _file(model_id: str, revision: str | None, name: str) -> Path:
    if (path := Path(model_id) / name).is_file():
        return path
    try:
        return Path(hf_hub_download(model_id, name, revision=revision))
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {name} of the model {model_id}: {error}") from error
