"""System messages that an application puts on top of a vector, and answers that obey them.

Their values are drawn at random, so the only way to answer is to read the message.
"""

import re
from collections.abc import Sequence
from itertools import cycle, islice
from random import Random

from gpu_worker.audit.statements import QUANTITY, Fact
from gpu_worker.model.rendering import system
from gpu_worker.model.responder import Responder
from gpu_worker.training import bank
from gpu_worker.training.amend import amended
from gpu_worker.training.examples import Example, Question

_LEAD_INS = ("", "Update: ", "Correction: ", "This has changed. ", "From today: ")


def notices(random: Random, messages: Sequence[str], count: int) -> list[Question]:
    """`messages` stand in where an addition applies to whatever the user says."""
    questions = []
    for addition, text in islice(cycle(random.sample(bank.ADDITIONS, len(bank.ADDITIONS))), count):
        fact = None
        if slot := re.search(r"\{(\w+)\}", addition):
            value = bank.draw(slot[1], random)
            addition = addition.replace(slot[0], value)
            fact = Fact(addition, value)
        text = text or random.choice(messages)
        questions.append(Question(text, "conversation", [system(addition)], fact))
    return questions


def overrides(
    responder: Responder, random: Random, examples: Sequence[Example], count: int
) -> list[Example]:
    """A notice that changes one of the prompt's own figures must win over what was learned."""
    found: list[Example] = []
    for example in random.sample(examples, len(examples)):
        question, old = example.question, example.question.fact
        if len(found) < count and old and question.kind == "fact" and QUANTITY.fullmatch(old.value):
            value = re.sub(
                r"\d", lambda m: random.choice("123456789".replace(m[0], "")), old.value, count=1
            )
            new = Fact(old.statement.replace(old.value, value), value)
            if answer := amended(responder, example.answer, old, new):
                before = [system(random.choice(_LEAD_INS) + new.statement)]
                found.append(Example(Question(question.text, "conversation", before, new), answer))
    return found
