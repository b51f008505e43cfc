"""Running rounds of training, with checkpoints."""

import time
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

import torch

from gpu_worker.model.responder import Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.training import TrainingSpec
from gpu_worker.training.batches import focused, whole_pass
from gpu_worker.training.distill import distill_recipe
from gpu_worker.training.dpo import dpo_recipe, scaled
from gpu_worker.training.examples import Example, Snapshot
from gpu_worker.training.fit import Recipe, fit
from gpu_worker.training.progress import Progress

_FOCUSED_PACE = 0.25  # faster, a short round disturbs the facts that it is not about
_CHECKPOINT_SECONDS = 60


class Trainer:
    def __init__(
        self, spec: TrainingSpec, runner: Runner, progress: Progress, strength: float
    ) -> None:
        self._spec, self._runner, self._progress, self._strength = spec, runner, progress, strength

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
                recipe = self._distilling(start, examples, state["changed"])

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

    def further_round(self, start: Steering, examples: Sequence[Example], changed: int) -> Steering:
        with self._progress.phase("fit"):
            recipe = self._distilling(start, examples, changed)
            for loss in fit(self._runner, recipe):
                self._progress.on_step(1.0, loss)
            return _current(recipe)

    def _distilling(
        self, start: Steering, examples: Sequence[Example], changed: int
    ) -> Recipe[Any]:
        """The last `changed` examples are what the round is about; the others are replayed."""
        random = Random(self._spec.seed + len(examples))
        replayed, new = examples[: len(examples) - changed], examples[len(examples) - changed :]
        if replayed:
            pace, batches = _FOCUSED_PACE, focused(self._runner.model.chat, new, replayed, random)
        else:
            pace, batches = 1.0, whole_pass(new, random)
        return distill_recipe(
            self._runner, start, batches, pace=pace, strength=self._strength, seed=self._spec.seed
        )


@torch.no_grad()
def _current(recipe: Recipe[Any]) -> Steering:
    steering = recipe.steering()
    return replace(steering, v=steering.v.detach(), a=steering.a.detach())
