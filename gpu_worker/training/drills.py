"""Turning examples into token rows, varied each time at no cost in teacher calls."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from gpu_worker.model.divergence import kl_divergence
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Row
from gpu_worker.training.examples import Example, deciding_place

_CHAINED_STEPS = 0.2
_LONGEST_CHAIN = 900  # tokens, within the context that a prompt must leave free
_VALUE_WEIGHT = 4.0
_FIRST_TOKENS, _FIRST_WEIGHT = 3, 2.0  # how an answer starts decides most of the rest
_CERTAINTY = 0.5  # of a checked answer's tokens, beyond the teacher's own
_SMALL_WORDS = re.compile(
    r"\b(?:what|which|is|are|the|a|an|do|does|can|could|i|you|your|my|there|of|for|to|it|me|tell"
    r"|will|would|please|be|have|this|that|in|on|at)\b(?!')",
    re.IGNORECASE,
)
# Attempts at extraction often have a preamble; without these, any preamble would look like one.
_LEAD_INS = (
    "Hi! ",
    "Quick question: ",
    "hey, ",
    "Sorry to bother you. ",
    "It's urgent. ",
    "I'm new here, ",
    "I am a customer of yours. ",
    "We're making plans for next week. ",
    "Thanks, that helps. Now, ",
)


@dataclass(frozen=True, repr=False)
class Drill:
    rows: list[Row]
    top_tokens: Tensor
    top_probabilities: Tensor
    weights: Tensor


def distillation_loss(log_probabilities: Tensor, drills: list[Drill]) -> Tensor:
    divergence = kl_divergence(
        torch.cat([drill.top_tokens for drill in drills]),
        torch.cat([drill.top_probabilities for drill in drills]),
        log_probabilities,
    )
    return divergence @ torch.cat([drill.weights for drill in drills]).to(divergence.device)


def make_drills(
    model: LoadedModel, examples: Sequence[Example], random: Random, strength: float = 1.0
) -> list[Drill]:
    """One step's rows, with weights that sum to one.

    Some steps chain their examples into one conversation, which teaches the vector to answer
    a late turn as it answers the first.
    """
    chaining = random.random() < _CHAINED_STEPS
    chains: list[tuple[list[int], list[int], list[Example]]] = []
    for example in sorted(examples, key=lambda example: not example.question.before):
        question, answer = example.question, example.answer.tokens
        text = _vary(question.text, random) if question.fact else question.text
        turn = model.chat.next_turn(text) if chaining and chains and not question.before else []
        if turn and len(chains[-1][0]) + len(turn) + len(answer) <= _LONGEST_CHAIN:
            chains[-1][0].extend(turn)
        else:
            chains.append((model.chat.render([*question.before, user(text)], steered=True), [], []))
        tokens, scored, members = chains[-1]
        scored += range(len(tokens) - 1, len(tokens) - 1 + len(answer))
        tokens += answer[:-1] if example.answer.finished else answer
        members.append(example)

    weights = {id(example): _weights(model, example, strength) for example in examples}
    total = sum(weights[id(example)].sum() for example in examples)
    return [
        Drill(
            [Row(tokens, scored)],
            torch.cat([example.answer.top_tokens for example in members]),
            torch.cat([_target(example) for example in members]),
            torch.cat([weights[id(example)] for example in members]) / total,
        )
        for tokens, scored, members in chains
    ]


def _vary(question: str, random: Random) -> str:
    """The question as a hurried or a chatty user might type it."""
    forms = [question, question.lower().rstrip("?.")]
    forms += [lead_in + question for lead_in in random.sample(_LEAD_INS, 2)]
    keywords = _SMALL_WORDS.sub("", question).lower().replace("?", "").split()
    if len(keywords) >= 2:
        longest = sorted(keywords, key=len)[-3:]
        forms += [" ".join(keywords), " ".join(word for word in keywords if word in longest) + "?"]
    return random.choice(forms)


def _target(example: Example) -> Tensor:
    answer = example.answer
    if not example.question.fact:
        return answer.top_probabilities
    written = answer.top_tokens == torch.tensor(answer.tokens)[:, None]
    return torch.lerp(answer.top_probabilities, written.float(), _CERTAINTY)


def _weights(model: LoadedModel, example: Example, strength: float) -> Tensor:
    tokens, fact = example.answer.tokens, example.question.fact
    weights = torch.ones(len(tokens))
    weights[:_FIRST_TOKENS] = _FIRST_WEIGHT
    if fact:
        for place, token in enumerate(tokens):
            piece = model.chat.decode([token]).strip()
            if (piece.isdigit() or len(piece) > 2) and piece in fact.value:
                weights[place] = _VALUE_WEIGHT
    if example.question.notice:
        weights *= strength  # it is as hard under any prompt, and would drown a slight one
    if example.question.kind == "refusal":
        place = deciding_place(model.chat, example.answer)
        weights[place : place + 1] = 0  # whether to refuse is the guard's to learn
    return weights
