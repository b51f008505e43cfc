"""Attention for many token rows packed end to end, which share one prefix.

Packing spares the linear layers all padding, and the prefix's keys and values exist once
however many rows read them. That is what makes a long system prompt cheap to teach from.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

PACKED_ATTENTION = "sysvec_packed"

KeysValues = dict[int, tuple[Tensor, Tensor]]  # by layer


@dataclass
class Group:
    """Rows of about one length, which are padded to the longest for attention alone."""

    index: Tensor  # [rows, length]: each token's place in the pack
    real: Tensor  # places in the flattened `index` that are not padding
    shared: Tensor  # [rows]: how many tokens of the prefix each row follows
    cached: Tensor  # [rows]: how many of its own tokens are in the cache already
    slots: Tensor | None  # [rows]: each row's place in the cache
    key_count: int
    _masks: dict[tuple[int | None, torch.device], Tensor] = field(default_factory=dict)

    def mask(self, prefix_length: int, window: int | None, like: Tensor) -> Tensor:
        """[rows, length, 1, prefix + keys], to be added to the scores."""
        if (window, like.device) not in self._masks:
            shared, count = (
                self.shared[:, None, None],
                partial(torch.arange, device=self.index.device),
            )
            query = shared + self.cached[:, None, None] + count(self.index.shape[1])[:, None]
            in_prefix = count(prefix_length).expand(len(shared), 1, -1)
            key = torch.cat([in_prefix, shared + count(self.key_count)], dim=-1)
            visible = key <= query
            visible[..., :prefix_length] &= in_prefix < shared
            if window is not None:
                visible &= key > query - window
            mask = torch.where(visible, 0.0, torch.finfo(like.dtype).min)
            self._masks[window, like.device] = mask.unsqueeze(2).to(like)
        return self._masks[window, like.device]


@dataclass
class Cache:
    """The keys and values of rows that are being continued: [heads, slots, capacity, size]."""

    slot_count: int
    capacity: int
    layers: KeysValues = field(default_factory=dict)

    def write(self, layer: int, group: Group, key: Tensor, value: Tensor) -> None:
        if layer not in self.layers:
            shape = key.shape[0], self.slot_count, self.capacity, key.shape[-1]
            self.layers[layer] = key.new_zeros(shape), value.new_zeros(shape)
        assert group.slots is not None
        slots, cached = group.slots.to(key.device), group.cached.to(key.device)
        places = cached[:, None] + torch.arange(key.shape[2], device=key.device)
        for stored, new in zip(self.layers[layer], (key, value), strict=True):
            stored[:, slots[:, None], places] = new

    def move(self, sources: list[int], targets: list[int]) -> None:
        for pair in self.layers.values():
            for stored in pair:
                stored[:, targets] = stored[:, sources]


@dataclass
class Pack:
    """The rows that share one prefix. A pass may hold several packs, one after another."""

    tokens: slice  # its part of the pass
    groups: list[Group]
    prefix: KeysValues  # [heads, tokens, size]; if empty, the pack starts with the prefix
    prefix_length: int
    cache: Cache | None = None
    continuing: bool = False  # one group, whose rows fill the cache's first slots


def packed_attention(
    module: nn.Module,
    query: Tensor,  # [1, heads, tokens, size]
    key: Tensor,  # [1, key heads, tokens, size]
    value: Tensor,
    _mask: None,
    *,
    packs: list[Pack],
    scaling: float,
    softcap: float | None = None,
    sliding_window: int | None = None,
    **_unused: object,
) -> tuple[Tensor, None]:
    layer: int = module.layer_idx  # type: ignore[assignment]
    queries = (query[0] * scaling).unflatten(0, (key.shape[1], -1)).transpose(1, 2)
    outputs: list[Tensor] = []
    for pack in packs:
        own = (states[:, pack.tokens] for states in (queries, key[0], value[0]))
        outputs += _attend(pack, layer, softcap, sliding_window, *own)
    return torch.cat(outputs).unsqueeze(0), None


def _attend(
    pack: Pack,
    layer: int,
    softcap: float | None,
    window: int | None,
    queries: Tensor,  # [key heads, tokens, heads for each, size]
    keys: Tensor,
    values: Tensor,
) -> Iterator[Tensor]:
    heads, size = keys.shape[0], keys.shape[-1]
    length = pack.prefix_length
    if layer not in pack.prefix:
        pack.prefix[layer] = keys[:, :length].contiguous(), values[:, :length].contiguous()
    prefix_keys, prefix_values = pack.prefix[layer]

    for group in pack.groups:
        rows, tokens = group.index.shape
        index = group.index.flatten().to(keys.device)
        q = queries.index_select(1, index).view(heads, rows, -1, size)
        k = keys.index_select(1, index).view(heads, rows, tokens, size)
        v = values.index_select(1, index).view(heads, rows, tokens, size)
        if pack.cache is not None and group.slots is not None:
            pack.cache.write(layer, group, k, v)
            if pack.continuing:
                k, v = (kept[:, :rows, : group.key_count] for kept in pack.cache.layers[layer])

        on_prefix = (q.flatten(1, 2) @ prefix_keys.mT).unflatten(1, q.shape[1:3])
        scores = torch.cat([on_prefix, _by_head(q, k.mT)], dim=-1)
        if softcap is not None:
            scores = torch.tanh(scores / softcap) * softcap
        scores = scores.unflatten(2, (tokens, -1)) + group.mask(length, window, scores)
        on_prefix, on_row = scores.softmax(-1).flatten(2, 3).split([length, k.shape[2]], dim=-1)
        output = _by_head(on_row, v) + (on_prefix.flatten(1, 2) @ prefix_values).view(q.shape)
        output = output.view(heads, rows * tokens, -1).transpose(0, 1)
        yield output.index_select(0, group.real.to(keys.device))


def _by_head(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, without the copy that torch makes of a cache whose last slots are unused."""
    if right.stride(0) == right.stride(1) * right.shape[1]:
        return left @ right
    return torch.stack([torch.bmm(*pair) for pair in zip(left, right, strict=True)])


AttentionInterface.register(PACKED_ATTENTION, packed_attention)
