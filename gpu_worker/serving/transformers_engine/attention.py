"""Attention over a paged KV cache, for a step that packs many answers into one row.

Each answer attends to its own blocks only, so a step's cost is linear in the number of answers.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from gpu_worker.serving.transformers_engine.blocks import BLOCK_TOKENS, blocks_for
from gpu_worker.serving.transformers_engine.scheduler import Answer, Step

ATTENTION = "sysvec_blocks"
# How many blocks one call gathers: on a CPU, few enough to stay in its cache.
_GATHERED_BLOCKS = {"cpu": 512, "cuda": 32768}


class _Group:
    """Answers that run equally many tokens on contexts of like length, so that one call serves."""

    def __init__(self, answers: list[Answer], count: int, device: torch.device) -> None:
        self.count, self.tokens = count, count * len(answers)
        tables = [answer.blocks[: blocks_for(answer.cached + count)] for answer in answers]
        width = max(map(len, tables))
        # Padding repeats an answer's own block: a mask would not hide another's NaN.
        padded = [table + table[:1] * (width - len(table)) for table in tables]
        self.table = torch.tensor(padded, device=device)
        starts = torch.tensor([answer.cached for answer in answers], device=device)
        self.positions = starts[:, None] + torch.arange(count, device=device)  # [answers, count]
        self._masks: dict[int | None, Tensor] = {}

    def cache_rows(self) -> Tensor:
        blocks = self.table.gather(1, self.positions // BLOCK_TOKENS)
        return (blocks * BLOCK_TOKENS + self.positions % BLOCK_TOKENS).flatten()

    def attend(
        self, query: Tensor, cache: Tensor, scale: float, window: int | None, softcap: float | None
    ) -> Tensor:
        """query: [tokens, heads, dim]; cache: [blocks, BLOCK_TOKENS, 2, kv heads, dim]"""
        answers, (kv_heads, dim) = len(self.table), cache.shape[-2:]
        gathered = cache.index_select(0, self.table.flatten()).view(answers, -1, 2, kv_heads, dim)
        key, value = gathered.permute(2, 0, 3, 1, 4)  # each [answers, kv heads, context, dim]
        # The heads that share a key head become further rows of one query.
        grouped = query.reshape(answers, self.count, kv_heads, -1, dim).transpose(1, 2)
        rows, mask = grouped.flatten(2, 3), self._mask(window, grouped)
        if softcap is None:
            mixed = nn.functional.scaled_dot_product_attention(rows, key, value, mask, scale=scale)
        else:
            scores = torch.tanh(rows @ key.mT * (scale / softcap)) * softcap + mask
            mixed = scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value
        return mixed.unflatten(2, (self.count, -1)).transpose(1, 2).reshape(query.shape)

    def _mask(self, window: int | None, grouped: Tensor) -> Tensor:
        if window not in self._masks:
            context = torch.arange(self.table.shape[1] * BLOCK_TOKENS, device=grouped.device)
            age = self.positions.repeat_interleave(grouped.shape[3], 1)[:, None, :, None] - context
            hidden = age < 0 if window is None else (age < 0) | (age >= window)
            self._masks[window] = grouped.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return self._masks[window]


class PackedStep:
    """A step's answers in the order in which their tokens are packed."""

    def __init__(self, step: Step, cache: Tensor) -> None:
        """cache: [layers, blocks, BLOCK_TOKENS, 2, kv heads, dim]"""
        self.cache = cache
        self.answers: list[Answer] = []
        self.groups: list[_Group] = []
        for answers in _alike(step, _GATHERED_BLOCKS[cache.device.type]):
            self.answers += answers
            self.groups.append(_Group(answers, step.counts[answers[0]], cache.device))
        self.positions = torch.cat([group.positions.flatten() for group in self.groups])
        self.cache_rows = torch.cat([group.cache_rows() for group in self.groups])


def _alike(step: Step, max_blocks: int) -> Iterator[list[Answer]]:
    def shape(answer: Answer) -> tuple[int, int]:
        count = step.counts[answer]
        return count, (blocks_for(answer.cached + count) - 1).bit_length()

    ordered = sorted(step.counts, key=lambda answer: (step.counts[answer], answer.cached))
    for (_, bits), members in groupby(ordered, shape):
        answers, size = list(members), max(1, max_blocks >> bits)
        yield from (answers[start : start + size] for start in range(0, len(answers), size))


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_step: PackedStep,
    scaling: float,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    """query, key, value: [1, heads, tokens, dim]. Returns [1, tokens, heads, dim]."""
    cache, groups = packed_step.cache[module.layer_idx], packed_step.groups
    new = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    cache.flatten(0, 1).index_copy_(0, packed_step.cache_rows, new)
    queries = query[0].transpose(0, 1).split([group.tokens for group in groups])
    outputs = [
        group.attend(rows, cache, scaling, sliding_window, softcap)
        for group, rows in zip(groups, queries, strict=True)
    ]
    return torch.cat(outputs)[None], None


AttentionInterface.register(ATTENTION, _attention)
