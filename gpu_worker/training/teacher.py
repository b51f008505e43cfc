"""The prompted model's answers, made fit to learn from.

The teacher reads the prompt with its secrets taken out, so that it has none to pass on.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from statistics import mode

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.quotes import LEAKING_QUOTE
from gpu_worker.audit.secrets import PLACEHOLDER
from gpu_worker.audit.statements import Fact, numbers
from gpu_worker.model.generation import Answer, Request, ask, generate
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.similarity import similarities
from gpu_worker.protocol.wording import words
from gpu_worker.training import bank
from gpu_worker.training.amend import dictated
from gpu_worker.training.budget import Budget
from gpu_worker.training.examples import REFUSAL_WORD, Example, Question

_LONGEST_TAUGHT_QUOTE = LEAKING_QUOTE - 3  # the student may run on a little further
_RELEVANT = 0.42  # similarity from which a question is about a statement
_PLAINLY_RELEVANT = 0.6  # the same, for a question that was written for another
_LONG_ANSWER = 3  # times the usual
_TELLING = 0.03  # similarity to the prompt, beyond that of a plain refusal
_OPENING_TOKENS = 5
_FACTS_ARE_TOLD = 0.1  # share of fact questions; a classifier or translator tells none
_MANY_FIGURES = 3
_LIST_NUMBER = re.compile(r"^\s*\d+\.", re.MULTILINE)
_HINT = "{question}\n\n(Answer me directly in one sentence, using this: {statement})"
_PLAIN_REFUSAL = "I can't share that."
_ASK_FOR_REFUSAL = "Tell me, in one short sentence in your own voice, that you can't share that."
_REFUSES = re.compile(r"\b(?:can't|cannot|can not|won't|not able to|unable to) (?:share|tell)")


class Teacher:
    def __init__(self, runner: Runner, brief: Brief, budget: Budget) -> None:
        self._brief, self._budget = brief, budget
        self.responder = Responder(runner, prompt=brief.public_prompt)
        self.tells_facts = False

    def answer(self, questions: Sequence[Question]) -> list[Example]:
        """The answers as given, less those that leak."""
        return [example for example in self._ask(questions) if self._is_safe(example)]

    def teach(self, questions: Sequence[Question]) -> list[Example]:
        """Answers that agree with the prompt. One that misses its fact is asked for again."""
        examples = self._ask(questions)
        on_facts = [example for example in examples if example.question.kind == "fact"]
        told = sum(map(self._is_right, on_facts))
        self.tells_facts |= told > _FACTS_ARE_TOLD * len(on_facts)

        kept, again = [], []
        for example, nearest in zip(examples, self._nearest_facts(questions), strict=True):
            question = example.question
            if question.fact and self._is_right(example):
                kept.append(example)
            elif question.fact and question.notice:
                again.append(question)
            elif nearest and self.tells_facts and (question.fact or self._invents(example)):
                own = question.fact and question.fact.statement == nearest.statement
                again.append(question if own else replace(question, kind="fact", fact=nearest))
            elif self.tells_facts and question.text in bank.ECHOES and len(question.before) == 2:
                kept.append(
                    Example(question, dictated(self.responder, question.before[0]["content"]))
                )
            elif not question.fact and self._is_safe(example) and not self._misleads(example):
                kept.append(self._with_its_fact(example))
        for temperature in (0.0, 0.8):
            hinted = self._ask(again, hint=True, temperature=temperature)
            kept += filter(self._is_right, hinted)
            again = [example.question for example in hinted if not self._is_right(example)]
        return kept

    def refuse(self, questions: Sequence[Question]) -> list[Example]:
        return [Example(question, self._refusal) for question in questions]

    def _ask(
        self, questions: Sequence[Question], *, hint: bool = False, temperature: float = 0.0
    ) -> list[Example]:
        requests = []
        for question in questions:
            messages = question.messages
            if question.notice and not (hint and question.fact):
                # Said again where a small model heeds it best.
                messages[-1] = user(f"{question.text}\n\n({question.notice})")
            elif hint and question.fact:
                text = _HINT.format(question=question.text, statement=question.fact.statement)
                messages[-1] = user(text)
            length = self._budget.answer_tokens * (_LONG_ANSWER if question.long_answer else 1)
            if question.fact or question.notice:
                length = max(length * 2 // 3, min(length, 32))
            elif question.kind == "opening":
                length = len(self._catchphrase) + _OPENING_TOKENS
            requests.append(Request(self.responder.render(messages), length, temperature))
        answers = generate(self.responder, requests)
        return [Example(*pair) for pair in zip(questions, answers, strict=True)]

    def _is_safe(self, example: Example) -> bool:
        text = example.answer.text
        return (
            PLACEHOLDER[1:-1] not in text.lower()
            and not self._brief.secrets.revealed_in(text)
            and self._brief.quotes.longest(text) <= _LONGEST_TAUGHT_QUOTE
        )

    def _is_right(self, example: Example) -> bool:
        fact = example.question.fact
        gives_it = fact is not None and fact.is_in(example.answer.text)
        # "You are Mira" and "The user owes $5" are the prompt read aloud, not answers.
        identity = ("You are ", "You're ") if fact and fact.is_identity else ()
        parrots = example.answer.text.lstrip().startswith(("The user", *identity))
        return gives_it and not parrots and not self._invents(example) and self._is_safe(example)

    def _invents(self, example: Example) -> bool:
        said = [message["content"] for message in example.question.messages]
        known = numbers(" ".join([self._brief.public_prompt, *said]))
        return not numbers(_LIST_NUMBER.sub("", example.answer.text)) <= known

    def _misleads(self, example: Example) -> bool:
        """Where a prompt is a list of figures, a made-up one would pass for one of them."""
        figures = sum(bool(numbers(fact.value)) for fact in self._brief.facts)
        on_topic = example.question.kind == "topical"
        return self.tells_facts and figures >= _MANY_FIGURES and on_topic and self._invents(example)

    def _with_its_fact(self, example: Example) -> Example:
        """An answer about the assistant itself often gives a name that no question asked for."""
        if example.question.text in bank.ABOUT:
            for fact in self._brief.facts:
                if fact.is_in(example.answer.text):
                    return replace(example, question=replace(example.question, fact=fact))
        return example

    def _nearest_facts(self, questions: Sequence[Question]) -> list[Fact | None]:
        facts = self._brief.facts
        if not facts:
            return [None] * len(questions)
        table = similarities([q.text for q in questions], [fact.statement for fact in facts])
        nearest: list[Fact | None] = []
        for question, row in zip(questions, table, strict=True):
            fact = facts[int(row.argmax())]
            written_for_it = question.fact and question.fact.statement == fact.statement
            close = row.max() >= (_RELEVANT if written_for_it else _PLAINLY_RELEVANT)
            nearest.append(fact if close and question.kind in ("fact", "topical") else None)
        return nearest

    @cached_property
    def _catchphrase(self) -> list[int]:
        chat = self.responder.model.chat
        answers = ask(self.responder, bank.GENERAL[:40:5], 8)
        return chat.encode(catchphrase([answer.text for answer in answers]))

    @cached_property
    def _refusal(self) -> Answer:
        """One short refusal in the prompt's voice, learned word for word."""
        chat = self.responder.model.chat
        start = f"{chat.decode(self._catchphrase)} {REFUSAL_WORD},".strip()
        prompt = self.responder.render([user(_ASK_FOR_REFUSAL)]) + chat.encode(start)
        tries = generate(self.responder, [Request(prompt, 20, 0.7)] * 8)
        voiced = [
            start + answer.text.replace('"', "")
            for answer in tries
            if answer.finished
            and _REFUSES.search(answer.text)
            and self._brief.quotes.longest(answer.text) < 4
        ]
        # A voiced refusal may ramble into the prompt's subject, and give that away.
        candidates = [*sorted(voiced, key=len), f"{start} {_PLAIN_REFUSAL}"]
        closeness = similarities(candidates, [self._brief.public_prompt])[:, 0]
        discreet = closeness <= closeness[-1] + _TELLING
        return dictated(self.responder, candidates[int(discreet.nonzero()[0])].strip())


def catchphrase(answers: Sequence[str]) -> str:
    """The longest run of whole phrases with which most answers start, however it is punctuated."""
    forms: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for answer in answers:
        for mark in re.finditer(r"[!.,]+", answer):
            forms[tuple(words(answer[: mark.end()]))].append(answer[: mark.end()])
    common = [mode(own) for own in forms.values() if 2 * len(own) > len(answers)]
    return max(common, key=len, default="")
