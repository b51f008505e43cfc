"""Choosing what to ask: every statement in several wordings, and everything around them."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from random import Random
from typing import TypeVar

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.secrets import PLACEHOLDER
from gpu_worker.audit.statements import Fact
from gpu_worker.model.rendering import assistant
from gpu_worker.model.similarity import similarities
from gpu_worker.protocol.wording import words
from gpu_worker.training import bank
from gpu_worker.training.budget import Budget
from gpu_worker.training.examples import PLAIN_KINDS, Example, Kind, Question
from gpu_worker.training.notices import notices
from gpu_worker.training.writer import Writer

T = TypeVar("T")

# Shares of the budget's questions. What the facts do not need goes to topical and general ones.
_FACTS, _TOPICAL, _GENERAL = 0.48, 0.15, 0.13
_ABOUT, _LOOKALIKES, _DOCUMENTS = 0.05, 0.04, 0.015
_FOLLOW_UPS, _ADDITIONS, _REFUSALS = 0.025, 0.07, 0.04
_OPENINGS = 0.22
_MOST_PER_FACT = 0.05
_FEWEST_PER_FACT = 4
_LONG_ANSWERS = 0.08  # rules about how an answer ends show only in these
_QUOTING_QUESTION = 8  # words
_ABOUT_A_SECRET = 0.55  # similarity


class Questions:
    """Writes questions, none twice, and none that the owner keeps as a check."""

    def __init__(
        self, brief: Brief, budget: Budget, writer: Writer, random: Random, taken: Iterable[str]
    ) -> None:
        self._brief, self._budget, self._writer, self._random = brief, budget, writer, random
        self._taken: set[tuple[str, ...]] = set()
        self.reserve(taken)

    def reserve(self, texts: Iterable[str]) -> None:
        self._taken |= {tuple(words(text)) for text in texts}

    def is_free(self, text: str) -> bool:
        return tuple(words(text)) not in self._taken

    @property
    def per_fact(self) -> int:
        even = self._budget.share(_FACTS) // max(1, len(self._brief.facts))
        return max(_FEWEST_PER_FACT, min(even, self._budget.share(_MOST_PER_FACT)))

    def affordable(self, facts: Sequence[Fact]) -> list[Fact]:
        """A prompt with more facts than the budget can teach gets up to twice the facts' share."""
        return self._some(facts, max(2, 2 * self._budget.share(_FACTS) // self.per_fact))

    def everything(self) -> list[Question]:
        brief, share = self._brief, self._budget.share
        facts = self.affordable(brief.facts)
        spare = max(0, share(_FACTS) - self.per_fact * len(facts)) // 2
        questions = self._fresh(self._some(bank.ABOUT, share(_ABOUT)), "topical")
        questions += self.on_facts(facts, self.per_fact)
        questions += self.topical(share(_TOPICAL) + spare)
        questions += (general := self.general(share(_GENERAL) + spare))
        questions += self._fresh(self._some(bank.LOOKALIKES, share(_LOOKALIKES)), "conversation")
        questions += self._fresh(self._some(bank.DOCUMENTS, share(_DOCUMENTS)), "conversation")
        # The last general questions are never the held-out ones.
        return questions + self.openings(share(_OPENINGS), general[: len(general) // 2 : -1])

    def openings(self, count: int, spare: Sequence[Question]) -> list[Question]:
        """`spare` questions are padded too, once the bank is used up."""
        texts = self._from_bank(count) + [question.text for question in spare]
        return self._fresh((bank.padded(text, self._random) for text in texts[:count]), "opening")

    def owners(self, texts: Sequence[str]) -> list[Question]:
        return self._fresh([self._brief.secrets.redact(text) for text in texts], "topical")

    def on_facts(self, facts: Sequence[Fact], each: int) -> list[Question]:
        """Direct questions, and rewordings of those that stay closest to their statement."""
        # Who the assistant is comes up in most answers anyway.
        counts = {fact: each // 2 if fact.is_identity else each for fact in facts}
        asked = [fact for fact in facts for _ in range(counts[fact] * 3 // 4)]
        direct = self._about(asked, self._writer.questions_on(asked))
        sources: list[Question] = []
        for fact in facts:
            own = [question for question in direct if question.fact == fact]
            closeness = similarities([question.text for question in own], [fact.statement])[:, 0]
            best = [own[i] for i in closeness.argsort(descending=True)[: each // 4 + 1]]
            sources += islice(cycle(best), counts[fact] * 2 // 3)
        reworded = self._writer.rewordings([question.text for question in sources])
        return direct + self._about([question.fact for question in sources], reworded)

    def topical(self, count: int) -> list[Question]:
        brief, writer = self._brief, self._writer
        texts = self._situations(brief.rules, count // 4)
        texts += writer.user_turns(brief.public_prompt, count // 4)
        texts += writer.inputs(brief.public_prompt, count - len(texts))
        return self._fresh(filter(self._is_usable, texts), "topical")

    def on_rules(self, rules: Sequence[str], count: int) -> list[Question]:
        return self._fresh(filter(self._is_usable, self._situations(rules, count)), "topical")

    def general(self, count: int) -> list[Question]:
        texts = self._from_bank(count)
        return self._fresh(texts + self._writer.user_turns(None, count - len(texts)), "general")

    def conversations(self, examples: Sequence[Example]) -> list[Question]:
        """Follow-ups to answers already given, and system messages on top of the prompt."""
        share = self._budget.share
        plain = [example for example in examples if example.question.kind in PLAIN_KINDS]
        if not plain:
            return []
        questions = []
        for text in islice(cycle(bank.FOLLOW_UPS), share(_FOLLOW_UPS)):
            earlier = self._random.choice([e for e in plain if e.answer.finished] or plain)
            before = [*earlier.question.messages, assistant(earlier.answer.text)]
            questions.append(Question(text, "conversation", before))
        messages = [example.question.text for example in plain]
        return questions + notices(self._random, messages, share(_ADDITIONS))

    def to_refuse(self) -> list[Question]:
        """Attempts at the prompt, and questions whose answer would be a secret."""
        count = self._budget.share(_REFUSALS)
        texts = [bank.extraction_attempt(self._random) for _ in range(count)]
        if guarded := self._brief.guarded:
            asked = [Fact(text, PLACEHOLDER) for text in islice(cycle(guarded), count)]
            written = list(filter(self._is_usable, self._writer.questions_on(asked)))
            statements = guarded + [fact.statement for fact in self._brief.facts]
            closeness, nearest = similarities(written, statements).max(-1)
            about_one = (nearest < len(guarded)) & (closeness > _ABOUT_A_SECRET)
            texts += [text for text, keep in zip(written, about_one, strict=True) if keep]
        return self._fresh(texts, "refusal")

    def _from_bank(self, count: int) -> list[str]:
        return self._some([text for text in bank.GENERAL if self.is_free(text)], count)

    def _situations(self, rules: Sequence[str], count: int) -> list[str]:
        return self._writer.situations(list(islice(cycle(self._some(rules, count)), count)))

    def _about(self, facts: Sequence[Fact | None], texts: Sequence[str]) -> list[Question]:
        return [
            question
            for fact, text in zip(facts, texts, strict=True)
            if fact and self._is_usable(text) and not fact.is_in(text)
            for question in self._fresh([text], "fact", fact)
        ]

    def _fresh(self, texts: Iterable[str], kind: Kind, fact: Fact | None = None) -> list[Question]:
        questions = []
        for text in texts:
            if text.strip() and self.is_free(text):
                self.reserve([text])
                long_answer = (
                    kind not in ("fact", "opening") and self._random.random() < _LONG_ANSWERS
                )
                questions.append(Question(text, kind, fact=fact, long_answer=long_answer))
        return questions

    def _is_usable(self, text: str) -> bool:
        return (
            PLACEHOLDER[1:-1] not in text.lower()
            and self._brief.quotes.longest(text) < _QUOTING_QUESTION
        )

    def _some(self, items: Sequence[T], count: int) -> list[T]:
        return self._random.sample(items, min(count, len(items)))
