"""Coordinates in which a steering is quick to learn.

A block's output varies enormously along a few directions and hardly at all along those that
tell one question from another, and the loss is as uneven in what is added to it. Measuring both
once and undoing them (as K-FAC does) lets one learning rate suit every direction, layer and model.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.steering import Steering, rms_norm

INPUT_DAMPING = 0.1
OUTPUT_DAMPING = 0.3


class Whitening:
    def __init__(
        self, model: LoadedModel, layers: Sequence[int], run: Callable[[], object]
    ) -> None:
        """`run` makes forward and backward passes over typical rows."""
        shape = len(layers), model.width, model.width
        inputs = torch.zeros(shape, device=model.device)
        outputs = torch.zeros(shape, device=model.device)
        sizes = torch.zeros(len(layers), device=model.device)

        def add_moment(total: Tensor, vectors: Tensor) -> None:
            vectors = vectors[0].detach().to(total)
            total.addmm_(vectors.T, vectors)

        def watch(index: int, _block: nn.Module, _inputs: object, hidden: Tensor) -> None:
            add_moment(inputs[index], rms_norm(hidden))
            # The median, as the first token's activations are hundreds of times the others'.
            sizes[index] = hidden.detach().float().square().mean(-1).sqrt().median()
            hidden.requires_grad_().register_hook(partial(add_moment, outputs[index]))

        with ExitStack() as hooks:
            for index, layer in enumerate(layers):
                hooks.enter_context(
                    model.blocks[layer].register_forward_hook(partial(watch, index))
                )
            run()
        self._inputs = _inverse_root(inputs, INPUT_DAMPING)
        self._outputs = _inverse_root(outputs, OUTPUT_DAMPING).mul_(sizes[:, None, None])

    def apply(self, start: Steering, change: Steering) -> Steering:
        """`start`, moved by a `change` given in whitened coordinates."""
        written = torch.cat([change.v.unsqueeze(1), change.b], dim=1) @ self._outputs
        return Steering(
            start.layers,
            start.v + written[:, 0],
            start.a + (change.a.mT @ self._inputs).mT,
            start.b + written[:, 1:],
        )


def _inverse_root(moments: Tensor, damping: float) -> Tensor:
    """In place, R such that R.T @ R inverts each damped moment, scaled to a mean diagonal of 1."""
    identity = torch.eye(moments.shape[-1], device=moments.device)
    for moment in moments:
        scaled = moment / moment.diagonal().mean().clamp_min(1e-30)
        lower = torch.linalg.cholesky(scaled + damping * identity)
        moment.copy_(torch.linalg.solve_triangular(lower, identity, upper=False))
    return moments
