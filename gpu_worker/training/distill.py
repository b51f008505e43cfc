"""The default method: match the prompted model's next-token distributions."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from random import Random

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from gpu_worker.model.divergence import divergences
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Row, Runner
from gpu_worker.model.steering import MAX_RANK, Steering
from gpu_worker.training import bank
from gpu_worker.training.drills import Drill, distillation_loss, make_drills
from gpu_worker.training.examples import PLAIN_KINDS, Example
from gpu_worker.training.fit import Recipe, warm_then_falling

# In units of each block's activations, so that they suit every layer and model.
_RATE_V, _RATE_A, _RATE_B = 0.001, 0.008, 0.0008
_TUNED_WIDTH = 960
_FIRST_TOKENS = 16  # of each answer, so that an effect reads the same at any answer length
_SAMPLED = 32
_STRONG_EFFECT = 1.5  # nats a token
_LEAST_STRENGTH = 0.25
_DECAY, _FEWEST_STEPS = 1.8, 40  # spread over a round, or over this many steps if it is shorter


def blank_steering(model: LoadedModel) -> Steering:
    """Every block but the first and the last."""
    return Steering.zeros(range(1, len(model.blocks) - 1), model.width)


def needed_strength(runner: Runner, start: Steering, examples: Sequence[Example]) -> float:
    """From `_LEAST_STRENGTH` to 1, by how far `start` is from the teacher.

    Adam writes as much noise for a slight effect as for a strong one, and the noise then
    outweighs what is left to learn.
    """
    own = [example for example in examples if example.question.kind in PLAIN_KINDS] or examples
    sample = own[:: max(1, len(own) // _SAMPLED)]
    found = divergences(
        Responder(runner, steering=start.to(runner.model.device, torch.float32)),
        [example.question.messages for example in sample],
        [example.answer.cut(_FIRST_TOKENS) for example in sample],
    )
    return min(1.0, max(_LEAST_STRENGTH, torch.cat(found).mean().item() / _STRONG_EFFECT))


def distill_recipe(
    runner: Runner,
    start: Steering,
    batches: Sequence[Sequence[Example]],
    *,
    pace: float = 1.0,
    strength: float = 1.0,
    seed: int = 0,
) -> Recipe[Drill]:
    """Train on from `start`, widened to the full rank, at `pace` times the full learning rate.

    With less `strength`, `v` and B learn more slowly and decay; A only chooses what they read.
    """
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
    rate_a = pace * _RATE_A * min(1.0, _TUNED_WIDTH / model.width)
    groups = [{"params": [a.requires_grad_()], "lr": rate_a, "weight_decay": 0.0}]
    # What an earlier round learned must not fade, as this one may not teach it again.
    decay = 0.0 if start.rank else _DECAY * (1 - strength) / max(_FEWEST_STEPS, len(batches))
    for tensor, rate in (v, pace * strength * _RATE_V), (b, pace * strength * _RATE_B):
        groups.append(
            {"params": [tensor.requires_grad_()], "lr": rate, "weight_decay": decay / rate}
        )
    return Recipe(
        steering=lambda: Steering(start.layers, v * sizes, a, b * sizes[..., None]),
        optimizer=torch.optim.AdamW(groups, betas=(0.8, 0.99)),
        steps=len(batches),
        rate=warm_then_falling(len(batches)),
        batch=lambda step: make_drills(model, batches[step], Random(f"{seed} {step}"), strength),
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
