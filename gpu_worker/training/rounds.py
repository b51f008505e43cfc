"""Running rounds of training, with checkpoints."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch

from gpu_worker.model.responder import Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.training import TrainingSpec
from gpu_worker.training.distill import FIRST_RANK, distill_recipe
from gpu_worker.training.dpo import dpo_recipe, scaled
from gpu_worker.training.examples import Example, Snapshot
from gpu_worker.training.fit import BATCH, Recipe, fit, shuffled_batches
from gpu_worker.training.progress import Progress

_EPOCHS = 1.5
_FOCUSED_EPOCHS = 1.5
_FOCUSED_PACE = 0.25  # faster, a short round disturbs the facts that it is not about
_FEWEST_STEPS = 0.04  # for each example that there is
_CHECKPOINT_SECONDS = 60


class Trainer:
    def __init__(self, spec: TrainingSpec, runner: Runner, progress: Progress) -> None:
        self._spec, self._runner, self._progress = spec, runner, progress

    def first_round(self, snapshot: Snapshot) -> Steering:
        """Train from the snapshot's step on, saving checkpoints along the way."""
        start, examples, state = snapshot.steering, snapshot.lessons.examples, snapshot.state
        assert start is not None
        with self._progress.phase("fit"):
            recipe: Recipe[Any]
            alpha = 1.0
            if self._spec.method == "dpo":
                preset = self._spec.dpo
                alpha = preset.alpha
                recipe = dpo_recipe(
                    self._runner, scaled(start, 1 / alpha), examples, preset, self._spec.seed
                )
            else:
                rank = max(FIRST_RANK, start.rank)
                recipe = self._distilling(start, examples, state["changed"], rank)

            saved = time.monotonic()
            for step, loss in enumerate(
                fit(self._runner, recipe, state["step"]), state["step"] + 1
            ):
                self._progress.on_step(step / recipe.steps, loss)
                if step == recipe.steps or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                    steering = scaled(_current(recipe), alpha)
                    checkpoint = replace(snapshot, state=state | {"step": step}, steering=steering)
                    self._progress.hooks.save_checkpoint(checkpoint.to_bytes())
                    saved = time.monotonic()
            return scaled(_current(recipe), alpha)

    def further_round(
        self, start: Steering, examples: Sequence[Example], changed: int, rank: int
    ) -> Steering:
        with self._progress.phase("fit"):
            recipe = self._distilling(start, examples, changed, rank)
            for loss in fit(self._runner, recipe):
                self._progress.on_step(1.0, loss)
            return _current(recipe)

    def _distilling(
        self, start: Steering, examples: Sequence[Example], changed: int, rank: int
    ) -> Recipe[Any]:
        """The last `changed` examples fill half of each batch; the others are replayed."""
        random = Random(self._spec.seed + len(examples))
        # Manner is learned best from answers not seen before; a fact needs saying twice.
        replayed, new = (
            [*part, *(example for example in part if example.question.fact)]
            for part in (examples[: len(examples) - changed], examples[len(examples) - changed :])
        )
        if replayed:
            pace, half = _FOCUSED_PACE, BATCH // 2
            steps = math.ceil(max(len(new) / half, _FEWEST_STEPS * len(examples)))
            halves = (shuffled_batches(part, steps, random, half) for part in (new, replayed))
            batches = [first + second for first, second in zip(*halves, strict=True)]
        else:
            pace, batches = 1.0, shuffled_batches(new, math.ceil(len(new) / BATCH), random)
        return distill_recipe(
            self._runner,
            start,
            batches,
            rank=rank,
            pace=pace,
            seed=self._spec.seed,
        )


@torch.no_grad()
def _current(recipe: Recipe[Any]) -> Steering:
    steering = recipe.steering()
    return replace(steering, v=steering.v.detach(), a=steering.a.detach())
