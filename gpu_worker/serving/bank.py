"""`steer` for a batch in which every token may belong to another artifact."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gpu_worker.model.steering import MAX_RANK, NORM_EPSILON, Steering, rms_norm

UNSTEERED = 0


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

    def forward(self, layer: int, hidden: Tensor) -> Tensor:
        """What `steer` adds to `hidden`: [tokens, width]."""
        slots = self.token_slots[: hidden.shape[0]]
        # Products and sums, not matmuls, so that torch.compile fuses the gathers into them.
        factors = (rms_norm(hidden)[:, None] * self.down[layer][slots]).sum(-1, keepdim=True)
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
        self._root_width = math.sqrt(like.shape[-1])
        self._floor = like.new_tensor(self._root_width * math.sqrt(NORM_EPSILON))
        self.select(np.array([UNSTEERED]))

    def write(self, slot: int, steering: Steering) -> None:
        super().write(slot, steering)
        self._ranks[slot] = steering.rank
        self._steers[slot] = np.isin(np.arange(len(self.up)), steering.layers)

    def select(self, token_slots: NDArray[np.int64]) -> None:
        self._active = self._steers[token_slots].any(0).tolist()
        rank = max(1, self._ranks[token_slots].max())
        slots, tokens = torch.from_numpy(token_slots)[:, None], torch.arange(len(token_slots))
        self._down_rows = (slots * MAX_RANK + torch.arange(rank)).flatten()
        self._down_starts = tokens * rank
        self._down_tokens = tokens.repeat_interleave(rank)
        self._up_rows = slots * (1 + MAX_RANK) + torch.arange(1 + rank)
        self._factors = self.up.new_ones(self._up_rows.shape)  # that of v stays 1

    def is_active(self, layer: int) -> bool:
        return self._active[layer]

    def forward(self, layer: int, hidden: Tensor) -> Tensor:
        down, up = self.down[layer].flatten(0, 1), self.up[layer].flatten(0, 1)
        # The gradient of a bag's weights is the dot product of each token with its own rows.
        dots = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            hidden, down, self._down_rows, self._down_starts, self._down_tokens, 0
        )
        # Dividing the few products by the RMS is cheaper than normalising the hidden state.
        norm = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True)
        rms = norm.hypot_(self._floor).div_(self._root_width)
        torch.div(dots.view(len(hidden), -1), rms, out=self._factors[:, 1:])
        return nn.functional.embedding_bag(
            self._up_rows, up, mode="sum", per_sample_weights=self._factors
        )
