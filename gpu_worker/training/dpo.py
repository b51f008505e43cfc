"""The paper's method: one vector at one layer, fitted by preference (sections 3.4 and 4.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch
from torch import Tensor

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.responder import Responder, Row, Runner
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.errors import WorkerError
from gpu_worker.protocol.training import DpoPreset
from gpu_worker.training.examples import Example
from gpu_worker.training.fit import BATCH, Recipe, shuffled_batches

BETA = 0.1
_WEIGHT_DECAY = 0.05
_WARMUP_SHARE = 0.04


@dataclass(frozen=True, repr=False)
class Pair:
    """Each field holds the preferred answer's, then the rejected one's."""

    rows: list[Row]
    answers: list[list[int]]
    unsteered: Tensor


def dpo_loss(steered: Tensor, unsteered: Tensor) -> Tensor:
    """Each pair's loss, from [pairs, 2] log-probabilities: preferred answer, then rejected."""
    preferred_gain, rejected_gain = (steered - unsteered).unbind(1)
    return -torch.nn.functional.logsigmoid(BETA * (preferred_gain - rejected_gain))


def blank_vector(model: LoadedModel, preset: DpoPreset) -> Steering:
    layer = len(model.blocks) // 2 - 1 if preset.layer is None else preset.layer
    if not 0 <= layer < len(model.blocks):
        raise WorkerError(f"The model's dpo preset names layer {layer} of {len(model.blocks)}.")
    return Steering.zeros([layer], model.width)


def scaled(steering: Steering, factor: float) -> Steering:
    """Alpha is left out of the objective and multiplied in for use, as in the paper."""
    return replace(steering, v=steering.v * factor)


def dpo_recipe(
    runner: Runner, start: Steering, examples: Sequence[Example], preset: DpoPreset, seed: int
) -> Recipe[Pair]:
    pairs = _pairs(Responder(runner, steering=scaled(start, 0.0)), examples)
    steps = math.ceil(preset.epochs * len(pairs) / BATCH)
    warmup = preset.warmup_steps or math.ceil(_WARMUP_SHARE * steps)
    batches = shuffled_batches(pairs, steps, Random(seed))
    steering = scaled(start.to(runner.model.device, torch.float32), 1.0)

    def rate(step: int) -> float:
        if step < warmup:
            return step / warmup
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    def loss(log_probabilities: Tensor, part: list[Pair]) -> Tensor:
        steered = _answer_scores(log_probabilities, [a for pair in part for a in pair.answers])
        return dpo_loss(steered, torch.stack([pair.unsteered for pair in part])).sum() / BATCH

    optimizer = torch.optim.AdamW(
        [steering.v.requires_grad_()], lr=preset.learning_rate, weight_decay=_WEIGHT_DECAY
    )
    return Recipe(lambda: steering, optimizer, steps, rate, batches.__getitem__, loss)


@torch.no_grad()
def _pairs(unsteered: Responder, examples: Sequence[Example]) -> list[Pair]:
    pairs = []
    for example in examples:
        # Two equal answers have no gradient.
        if example.rejected != example.answer.tokens:
            prompt = unsteered.render(example.question.messages)
            answers = [example.answer.tokens, example.rejected]
            pairs.append(Pair([Row.answering(prompt, a) for a in answers], answers, torch.empty(0)))
    scored = []
    for part in unsteered.passes(pairs, lambda pair: pair.rows):
        log_probabilities = unsteered.log_probabilities([row for pair in part for row in pair.rows])
        scores = _answer_scores(log_probabilities, [a for pair in part for a in pair.answers])
        scored += [replace(pair, unsteered=own) for pair, own in zip(part, scores, strict=True)]
    return scored


def _answer_scores(log_probabilities: Tensor, answers: list[list[int]]) -> Tensor:
    """[pairs, 2]: each answer's log-probability, summed over its tokens."""
    tokens = torch.tensor(
        [t for answer in answers for t in answer], device=log_probabilities.device
    )
    own = log_probabilities.gather(1, tokens[:, None])
    return torch.stack([part.sum() for part in own.split([len(a) for a in answers])]).view(-1, 2)
