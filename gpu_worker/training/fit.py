"""The one training loop, which both methods run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor

from gpu_worker.model.responder import Responder, Row, Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.errors import WorkerError

BATCH = 8
_WARMUP_STEPS = 3

T = TypeVar("T")


class Item(Protocol):
    @property
    def rows(self) -> Sequence[Row]: ...


ItemT = TypeVar("ItemT", bound=Item)


@dataclass(frozen=True, repr=False)
class Recipe(Generic[ItemT]):
    steering: Callable[[], Steering]  # as the optimiser's parameters now stand
    optimizer: torch.optim.Optimizer
    steps: int
    rate: Callable[[int], float]  # the share of the learning rate at a step
    batch: Callable[[int], list[ItemT]]
    loss: Callable[[Tensor, list[ItemT]], Tensor]  # from the rows' log-probabilities


def fit(runner: Runner, recipe: Recipe[ItemT], first_step: int = 0) -> Iterator[float]:
    """Take the recipe's steps, yielding the loss of each."""
    groups = recipe.optimizer.param_groups
    peak_rates = [group["lr"] for group in groups]
    for step in range(first_step, recipe.steps):
        for group, peak in zip(groups, peak_rates, strict=True):
            group["lr"] = peak * recipe.rate(step)
        loss = _backward(runner, recipe, recipe.batch(step))
        recipe.optimizer.step()
        recipe.optimizer.zero_grad()
        yield loss


def _backward(runner: Runner, recipe: Recipe[ItemT], items: list[ItemT]) -> float:
    """Accumulate the gradient of `items`, in as many passes as memory requires."""
    total = 0.0
    responder = Responder(runner, steering=recipe.steering())
    for number, part in enumerate(responder.passes(items, lambda item: item.rows)):
        if number:
            responder.steering = recipe.steering()  # the last pass used up its graph
        rows = [row for item in part for row in item.rows]
        value = recipe.loss(responder.log_probabilities(rows), part)
        if not value.isfinite():
            raise WorkerError("Training diverged: the loss is not finite.")
        value.backward()
        total += value.item()
    return total


def warm_then_falling(steps: int) -> Callable[[int], float]:
    return lambda step: min((step + 1) / _WARMUP_STEPS, 1 - step / steps)


def endless(items: Sequence[T], random: Random) -> Iterator[T]:
    """Every item comes up once before any comes up again."""
    while items:
        yield from random.sample(items, len(items))


def shuffled_batches(
    items: Sequence[T], steps: int, random: Random, size: int = BATCH
) -> list[list[T]]:
    order = endless(items, random)
    return [list(islice(order, size)) for _ in range(steps)]
