"""`steer` for a batch in which every token may belong to another artifact."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gpu_worker.model.steering import MAX_RANK, Steering

UNSTEERED = 0

# The gradient of a bag's weights is the dot product of each token with its own rows.
_row_products = torch.ops.aten._embedding_bag_per_sample_weights_backward.default


class SteeringBank(nn.Module):
    """Artifacts' weights in numbered slots, and the slot of each token in the current step.

    No tensor here ever moves or changes shape, so one CUDA graph serves every mix of artifacts.
    """

    down: Tensor
    up: Tensor
    token_slots: Tensor

    def __init__(self, layers: int, slots: int, max_tokens: int, like: Tensor) -> None:
        """`like` has the width, type and device of a hidden state."""
        super().__init__()
        width = like.shape[-1]
        buffers = {
            "down": like.new_empty(layers, 1 + slots, MAX_RANK, width),  # the columns of A
            "up": like.new_empty(layers, 1 + slots, 1 + MAX_RANK, width),  # v, then the rows of B
            "token_slots": like.new_zeros(max_tokens, dtype=torch.long),
        }
        for name, tensor in buffers.items():
            self.register_buffer(name, tensor, persistent=False)
        self.down[:, UNSTEERED] = self.up[:, UNSTEERED] = 0

    def write(self, slot: int, steering: Steering) -> None:
        steering = steering.to(self.up.device, self.up.dtype)
        layers, rank = list(steering.layers), steering.rank
        self.down[:, slot] = self.up[:, slot] = 0
        self.down[layers, slot, :rank] = steering.a.mT
        self.up[layers, slot, 0] = steering.v
        self.up[layers, slot, 1 : 1 + rank] = steering.b

    def select(self, token_slots: NDArray[np.int64]) -> None:
        self.token_slots[: len(token_slots)].copy_(torch.from_numpy(token_slots), non_blocking=True)

    def is_active(self, layer: int) -> bool:
        """Whether `forward` may be anything but zero in the current step."""
        return True

    def forward(self, layer: int, normed: Tensor) -> Tensor:
        """What `steer` adds to a hidden state, given its `rms_norm`: [tokens, width]."""
        slots = self.token_slots[: normed.shape[0]]
        # Products and sums, not matmuls, so that torch.compile fuses the gathers into them.
        factors = (normed[:, None] * self.down[layer][slots]).sum(-1, keepdim=True)
        up = self.up[layer][slots]
        return up[:, 0] + (factors * up[:, 1:]).sum(1)


class CpuSteeringBank(SteeringBank):
    """The same sums with no compiler to fuse them.

    `embedding_bag` reads rows where they lie, which is several times faster than gathering a
    matrix for each token. Shapes may vary here, so it reads only the ranks and layers in use.
    """

    def __init__(self, layers: int, slots: int, max_tokens: int, like: Tensor) -> None:
        super().__init__(layers, slots, max_tokens, like)
        self._ranks = np.zeros(1 + slots, dtype=np.int64)
        self._steers = np.zeros((1 + slots, layers), dtype=bool)
        self._tables = list(zip(self.down.flatten(1, 2), self.up.flatten(1, 2), strict=True))
        self.select(np.array([UNSTEERED]))

    def write(self, slot: int, steering: Steering) -> None:
        super().write(slot, steering)
        self._ranks[slot] = steering.rank
        self._steers[slot] = np.isin(np.arange(len(self.up)), steering.layers)

    def select(self, token_slots: NDArray[np.int64]) -> None:
        self._active = set(np.flatnonzero(self._steers[token_slots].any(0)).tolist())
        terms, tokens = np.arange(1 + self._ranks[token_slots].max()), np.arange(len(token_slots))
        slots = token_slots[:, None]
        # The term of v reads any column of A, as its factor is then set to 1.
        self._down_rows = torch.from_numpy(slots * MAX_RANK + (terms - 1).clip(0)).flatten()
        self._up_rows = torch.from_numpy(slots * (1 + MAX_RANK) + terms).flatten()
        self._row_tokens = torch.from_numpy(tokens.repeat(len(terms)))
        self._starts = torch.from_numpy(tokens * len(terms))

    def is_active(self, layer: int) -> bool:
        return layer in self._active

    def forward(self, layer: int, normed: Tensor) -> Tensor:
        # Three calls in all: at a decoding step, calls cost more than their arithmetic.
        down, up = self._tables[layer]
        factors = _row_products(normed, down, self._down_rows, self._starts, self._row_tokens, 0)
        factors.index_fill_(0, self._starts, 1)
        return torch.embedding_bag(up, self._up_rows, self._starts, False, 0, False, factors)[0]
