"""Choosing each answer's next token, with that answer's own settings and random numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpu_worker.serving.transformers_engine.scheduler import Answer


def sample(logits: Tensor, answers: Sequence[Answer]) -> list[int | None]:
    """logits: [answers, vocabulary]. None for a row that is not finite."""
    for row, answer in zip(logits, answers, strict=True):
        _penalise(row, answer)
    best, tokens = logits.max(-1)
    finite = best.isfinite().tolist()
    rows = [i for i, answer in enumerate(answers) if answer.generation.temperature and finite[i]]
    if rows:
        temperatures = logits.new_tensor([[answers[row].generation.temperature] for row in rows])
        probabilities = logits[rows].div_(temperatures).softmax(-1)
        tokens[rows] = _draw(probabilities, [answers[row] for row in rows])
    return [token if ok else None for token, ok in zip(tokens.tolist(), finite, strict=True)]


def _penalise(logits: Tensor, answer: Answer) -> None:
    frequency, presence = answer.generation.frequency_penalty, answer.generation.presence_penalty
    if frequency or presence:
        counts = logits.new_tensor(list(answer.counts.values()))
        logits[list(answer.counts)] -= counts * frequency + presence


def _draw(probabilities: Tensor, answers: Sequence[Answer]) -> Tensor:
    """Nucleus sampling by rejection, which is exact and spares sorting the vocabulary.

    A token is outside the nucleus if the likelier ones already add up to `top_p`. Then so is
    every token that is no likelier, and the next draw is among the rest.
    """
    cumulative = probabilities.cumsum(-1)
    points = cumulative.new_tensor([[1 - answer.random.random()] for answer in answers])
    drawn = torch.searchsorted(cumulative, points * cumulative[:, -1:])
    top_p = [answer.generation.top_p for answer in answers]
    if min(top_p) < 1:
        likelier = probabilities.mul_(probabilities > probabilities.gather(1, drawn))
        masses = likelier.sum(-1).tolist()
        if again := [
            row for row, mass in enumerate(masses) if top_p[row] < 1 and mass >= top_p[row]
        ]:
            drawn[again, 0] = _draw(likelier[again], [answers[row] for row in again])
    return drawn[:, 0]
