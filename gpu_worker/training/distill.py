"""The default method: match the prompted model's next-token distributions."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

import torch
from torch.nn.functional import pad

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.responder import Runner
from gpu_worker.model.steering import Steering
from gpu_worker.training.drills import Drill, distillation_loss, make_drills
from gpu_worker.training.examples import Example
from gpu_worker.training.fit import Recipe, backward
from gpu_worker.training.whitening import Whitening

FIRST_RANK = 8
_RATE_V, _RATE_A, _RATE_B = 0.002, 0.002, 0.002
_WARMUP_STEPS = 3
_WHITENING_TOKENS = 1.5  # for each dimension of the model


def blank_steering(model: LoadedModel) -> Steering:
    """Every block but the first and the last."""
    return Steering.zeros(range(1, len(model.blocks) - 1), model.width)


def measure_whitening(runner: Runner, start: Steering, examples: Sequence[Example]) -> Whitening:
    random = Random(0)
    sample, tokens = [], 0
    for example in random.sample(examples, len(examples)):
        sample.append(example)
        tokens += len(example.answer.tokens)
        if tokens > _WHITENING_TOKENS * runner.model.width:
            break
    drills = [d for example in sample for d in make_drills(runner.model, [example], random)]
    return Whitening(
        runner.model,
        start.layers,
        lambda: backward(runner, lambda: start, distillation_loss, drills),
    )


def distill_recipe(
    model: LoadedModel,
    whitening: Whitening,
    start: Steering,
    batches: Sequence[Sequence[Example]],
    *,
    rank: int,
    pace: float = 1.0,
    seed: int = 0,
) -> Recipe[Drill]:
    """Train on from `start`, widened to `rank`, at `pace` times the full learning rate."""
    added = rank - start.rank
    change = Steering.zeros(start.layers, model.width, rank)
    # New columns of A read random features, and write nothing until B has learned.
    generator = torch.Generator().manual_seed(seed)
    change.a[..., start.rank :].normal_(std=model.width**-0.5, generator=generator)
    change = change.to(model.device, torch.float32)
    start = replace(start, a=pad(start.a, (0, added)), b=pad(start.b, (0, 0, 0, added)))
    start = start.to(model.device, torch.float32)

    # Adam moves every coordinate alike, so a wider model's sums would move further.
    pace *= (960 / model.width) ** 0.5
    rates = (change.v, _RATE_V), (change.a, _RATE_A), (change.b, _RATE_B)
    groups = [{"params": [tensor.requires_grad_()], "lr": rate * pace} for tensor, rate in rates]
    steps = len(batches)
    return Recipe(
        steering=lambda: whitening.apply(start, change),
        optimizer=torch.optim.AdamW(groups, betas=(0.8, 0.99), eps=1e-12, weight_decay=0.0),
        steps=steps,
        rate=lambda step: min((step + 1) / _WARMUP_STEPS, 1 - step / steps),
        batch=lambda step: make_drills(model, batches[step], Random(f"{seed} {step}")),
        loss=distillation_loss,
    )
