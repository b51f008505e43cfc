"""How far a model's next-token distributions are from recorded ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpu_worker.model.generation import Answer
from gpu_worker.model.rendering import Message
from gpu_worker.model.responder import Responder, Row

_LEAST_MASS = 1e-6


def kl_divergence(
    top_tokens: Tensor, top_probabilities: Tensor, log_probabilities: Tensor
) -> Tensor:
    """KL(recorded || model) at each place. The tokens outside the top count as one."""
    recorded = top_probabilities.to(log_probabilities.device)
    model = log_probabilities.gather(1, top_tokens.to(log_probabilities.device))
    recorded_rest = (1 - recorded.sum(1)).clamp_min(0)
    model_rest = (1 - model.exp().sum(1)).clamp_min(_LEAST_MASS)
    on_top = (torch.xlogy(recorded, recorded) - recorded * model).sum(1)
    return on_top + torch.xlogy(recorded_rest, recorded_rest) - recorded_rest * model_rest.log()


@torch.no_grad()
def divergences(
    responder: Responder, chats: Sequence[Sequence[Message]], answers: Sequence[Answer]
) -> list[Tensor]:
    """For each answer, the divergence at each of its tokens."""
    pairs = [
        (Row.answering(responder.render(chat), answer.tokens), answer)
        for chat, answer in zip(chats, answers, strict=True)
    ]
    found = []
    for part in responder.passes(pairs, lambda pair: [pair[0]]):
        scores = responder.log_probabilities([row for row, _ in part])
        for (_, answer), own in zip(
            part, scores.split([len(a.tokens) for _, a in part]), strict=True
        ):
            found.append(kl_divergence(answer.top_tokens, answer.top_probabilities, own).cpu())
    return found
