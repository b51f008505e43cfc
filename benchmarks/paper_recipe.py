"""The paper's training and its Table 5, written plainly with transformers, as a yardstick."""

import time
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.rendering import system, user
from gpu_worker.model.steering import Steering, steered
from gpu_worker.protocol.training import DpoPreset
from gpu_worker.training import bank
from gpu_worker.training.budget import Budget
from gpu_worker.training.dpo import blank_vector, dpo_loss

_BATCH = 8
_WRITING_BATCH = 32


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    work()
    _wait_for_device()
    started = time.perf_counter()
    for _ in range(repeats):
        work()
    _wait_for_device()
    return (time.perf_counter() - started) / repeats


def paper_seconds(model: LoadedModel, prompt: str, budget: Budget) -> float:
    """A few batches of answers and a few steps, multiplied out to the whole schedule."""
    preset = DpoPreset()
    writing = sum(
        seconds(lambda own=own: _write(model, own, _WRITING_BATCH, budget.answer_tokens), 1)
        for own in (prompt, None)
    )
    pairs = _write(model, None, 2 * _BATCH, budget.answer_tokens)
    start = blank_vector(model, preset).to(model.device, torch.float32)
    steering = replace(start, v=start.v.requires_grad_())
    optimizer = torch.optim.AdamW([steering.v], lr=preset.learning_rate)

    def scores() -> Tensor:
        logits = model.network(pairs, use_cache=False).logits[:, -budget.answer_tokens - 1 : -1]
        chosen = pairs[:, -budget.answer_tokens :, None]
        return logits.float().log_softmax(-1).gather(2, chosen).sum((1, 2)).view(-1, 2)

    def step() -> None:
        with torch.no_grad():
            unsteered = scores()
        with steered(model.blocks, steering):
            dpo_loss(scores(), unsteered).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    steps = preset.epochs * budget.questions / _BATCH
    return writing * budget.questions / _WRITING_BATCH + seconds(step) * steps


def request_seconds(
    model: LoadedModel, prompt: str | None, steering: Steering | None, tokens: int
) -> float:
    with steered(model.blocks, steering):
        return seconds(lambda: _write(model, prompt, 1, tokens))


def _write(model: LoadedModel, prompt: str | None, rows: int, tokens: int) -> Tensor:
    messages = [system(prompt)] * bool(prompt) + [user(bank.DOCUMENTS[0])]
    inputs = torch.tensor([model.chat.render(messages, steered=True)] * rows, device=model.device)
    return model.network.generate(
        inputs,
        attention_mask=torch.ones_like(inputs),
        min_new_tokens=tokens,
        max_new_tokens=tokens,
        do_sample=False,
    )


def _wait_for_device() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
