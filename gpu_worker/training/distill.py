"""The default method: match the prompted model's next-token distributions."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Row, Runner
from gpu_worker.model.steering import MAX_RANK, Steering
from gpu_worker.training import bank
from gpu_worker.training.drills import Drill, distillation_loss, make_drills
from gpu_worker.training.examples import Example
from gpu_worker.training.fit import Recipe, warm_then_falling

# In units of each block's activations, so that they suit every layer and model. A faster `v` or B
# writes more noise than a prompt with a slight effect can bear; A only chooses what to read.
_RATE_V, _RATE_A, _RATE_B = 0.001, 0.008, 0.0008
_TUNED_WIDTH = 960


def blank_steering(model: LoadedModel) -> Steering:
    """Every block but the first and the last."""
    return Steering.zeros(range(1, len(model.blocks) - 1), model.width)


def distill_recipe(
    runner: Runner,
    start: Steering,
    batches: Sequence[Sequence[Example]],
    *,
    pace: float = 1.0,
    seed: int = 0,
) -> Recipe[Drill]:
    """Train on from `start`, widened to the full rank, at `pace` times the full learning rate."""
    model, added = runner.model, MAX_RANK - start.rank
    start = start.to(model.device, torch.float32)
    sizes = _activation_sizes(runner, start.layers)[:, None]
    # New columns of A read random features, and write nothing until B has learned.
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(*start.v.shape, added, generator=generator) / model.width**0.5
    v = start.v / sizes
    a = torch.cat([start.a, features.to(model.device)], dim=-1)
    b = pad(start.b, (0, 0, 0, added)) / sizes[..., None]

    # Adam moves every coordinate alike, so a wider model's features would move further.
    rates = (v, _RATE_V), (a, _RATE_A * min(1.0, _TUNED_WIDTH / model.width)), (b, _RATE_B)
    groups = [{"params": [tensor.requires_grad_()], "lr": rate * pace} for tensor, rate in rates]
    return Recipe(
        steering=lambda: Steering(start.layers, v * sizes, a, b * sizes[..., None]),
        optimizer=torch.optim.AdamW(groups, betas=(0.8, 0.99), weight_decay=0.0),
        steps=len(batches),
        rate=warm_then_falling(len(batches)),
        batch=lambda step: make_drills(model, batches[step], Random(f"{seed} {step}")),
        loss=distillation_loss,
    )


@torch.no_grad()
def _activation_sizes(runner: Runner, layers: Sequence[int]) -> Tensor:
    model, bare = runner.model, Responder(runner)
    sizes = torch.zeros(len(layers), device=model.device)

    def measure(index: int, _block: nn.Module, _inputs: object, hidden: Tensor) -> None:
        # The median, as the first token's activations are hundreds of times the others'.
        sizes[index] = hidden.float().square().mean(-1).sqrt().median().item()

    tokens = bare.render([user(bank.DOCUMENTS[0])])
    with ExitStack() as hooks:
        for index, layer in enumerate(layers):
            hooks.enter_context(model.blocks[layer].register_forward_hook(partial(measure, index)))
        bare.log_probabilities([Row(tokens, [len(tokens) - 1])])
    return sizes
