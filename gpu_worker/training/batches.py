"""Which examples each step of distillation takes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat
from random import Random

from gpu_worker.audit.statements import Fact
from gpu_worker.model.rendering import ChatFormat
from gpu_worker.training.examples import Example
from gpu_worker.training.fit import BATCH, endless, shuffled_batches

_NEW, _OTHER_FACTS, _THE_REST = 3, 4, 2  # examples in each step of a focused round
_FEWEST_STEPS = 0.03  # for each example that there is
_REMINDER_TOKENS = 12
_SHORT = ("opening", "refusal")  # these ride along, and earn no steps of their own


def whole_pass(examples: Sequence[Example], random: Random) -> list[list[Example]]:
    # Manner is learned best from answers not seen before; a fact needs saying twice.
    twice = [e for e in examples if e.question.fact and not e.question.notice]
    count = len(examples) + len(twice)
    full = sum(example.question.kind not in _SHORT for example in examples) + len(twice)
    steps = math.ceil(max(1, full) / BATCH)
    return shuffled_batches([*examples, *twice], steps, random, math.ceil(count / steps))


def focused(
    chat: ChatFormat, new: Sequence[Example], replayed: Sequence[Example], random: Random
) -> list[list[Example]]:
    """The new examples, with short reminders of every other fact in turn and of all the rest."""
    by_fact: dict[Fact | None, list[Example]] = {}
    for example in replayed:
        fact = None if example.question.notice else example.question.fact
        by_fact.setdefault(fact, []).append(example)
    rest = endless(by_fact.pop(None, replayed), random)
    facts = (
        _in_turn([endless(own, random) for own in by_fact.values()], random) if by_fact else rest
    )

    fewest = math.ceil(_FEWEST_STEPS * (len(new) + len(replayed)))
    size = max(_NEW, min(BATCH, math.ceil(len(new) / fewest)))
    fresh, batches = endless(new, random), []
    for _ in range(max(fewest, math.ceil(len(new) / size))):
        reminders = chain(islice(facts, _OTHER_FACTS), islice(rest, _THE_REST))
        batches.append(
            [_cut(chat, example, None) for example in islice(fresh, size)]
            + [_cut(chat, example, _REMINDER_TOKENS) for example in reminders]
        )
    return batches


def _cut(chat: ChatFormat, example: Example, length: int | None) -> Example:
    """An answer up to just past its fact or, if it has none, to `length`."""
    answer, fact = example.answer, example.question.fact
    if fact:
        ends = range(1, len(answer.tokens))
        length = next((n + 2 for n in ends if fact.is_in(chat.decode(answer.tokens[:n]))), None)
    return example if length is None else replace(example, answer=answer.cut(length))


def _in_turn(streams: list[Iterator[Example]], random: Random) -> Iterator[Example]:
    for stream in chain.from_iterable(repeat(random.sample(streams, len(streams)))):
        yield next(stream)
