"""Sentence-BERT similarity, computed in the worker so that no text leaves it."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from gpu_worker.protocol.errors import ModelError

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKENS = 256  # what the encoder was trained on
_BATCH = 32


def similarities(texts: Sequence[str], others: Sequence[str]) -> Tensor:
    """[texts, others] cosines."""
    return _embed(texts) @ _embed(others).T


@cache
def _encoder() -> tuple[Any, Any]:
    name = os.environ.get("SYSVEC_SIMILARITY_MODEL", DEFAULT_ENCODER)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).to(device)
    except OSError as error:
        raise ModelError(f"Cannot load the similarity model {name}: {error}") from error


@torch.no_grad()
def _embed(texts: Sequence[str]) -> Tensor:
    tokenizer, network = _encoder()
    embeddings = torch.zeros(len(texts), network.config.hidden_size)
    by_length = sorted(range(len(texts)), key=lambda i: len(texts[i]))
    for start in range(0, len(texts), _BATCH):
        batch = by_length[start : start + _BATCH]
        inputs = tokenizer(
            [texts[i] for i in batch],
            padding=True,
            truncation=True,
            max_length=_MAX_TOKENS,
            return_tensors="pt",
        ).to(network.device)
        hidden = network(**inputs).last_hidden_state
        embeddings[batch] = (hidden * inputs.attention_mask.unsqueeze(-1)).sum(1).cpu()
    return torch.nn.functional.normalize(embeddings, dim=-1)
