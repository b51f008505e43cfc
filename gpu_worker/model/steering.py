"""The one steering operation, which training and every serving engine apply."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

MAX_RANK = 16
NORM_EPSILON = 1e-6


def rms_norm(hidden: Tensor) -> Tensor:
    return nn.functional.rms_norm(hidden, hidden.shape[-1:], eps=NORM_EPSILON)


def steer(hidden: Tensor, v: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """A decoder block's output, steered. Leading dimensions broadcast, so rows may differ.

    hidden: [..., tokens, width]; v: [..., width]; a: [..., width, rank]; b: [..., rank, width]
    """
    return hidden + (v.unsqueeze(-2) + (rms_norm(hidden) @ a) @ b)


@dataclass(frozen=True, repr=False)
class Steering:
    """The arguments of `steer` for each of the 0-based blocks in `layers`."""

    layers: tuple[int, ...]
    v: Tensor  # [layers, width]
    a: Tensor  # [layers, width, rank]
    b: Tensor  # [layers, rank, width]

    @property
    def rank(self) -> int:
        return self.a.shape[-1]

    @classmethod
    def zeros(cls, layers: Sequence[int], width: int, rank: int = 0) -> "Steering":
        count = len(layers)
        shapes = (count, width), (count, width, rank), (count, rank, width)
        return cls(tuple(layers), *(torch.zeros(shape) for shape in shapes))

    def to(self, device: torch.device | str, dtype: torch.dtype) -> "Steering":
        return Steering(self.layers, *(t.to(device, dtype) for t in (self.v, self.a, self.b)))


@contextmanager
def steered(
    blocks: Sequence[nn.Module], steering: Steering | None, tokens: slice | None = None
) -> Iterator[None]:
    """Apply `steering` to what passes through `blocks` meanwhile, or to those `tokens` of it."""
    with ExitStack() as hooks:
        if steering is not None:
            per_layer = zip(steering.layers, steering.v, steering.a, steering.b, strict=True)
            for layer, *weights in per_layer:
                hook = partial(_hook, weights, tokens)
                hooks.enter_context(blocks[layer].register_forward_hook(hook))
        yield


def _hook(
    weights: list[Tensor], tokens: slice | None, _block: nn.Module, _inputs: object, hidden: Tensor
) -> Tensor:
    weights = [weight.to(hidden) for weight in weights]
    if tokens is None:
        return steer(hidden, *weights)
    hidden[:, tokens] = steer(hidden[:, tokens], *weights)
    return hidden
