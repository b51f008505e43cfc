"""What an edit did to a prompt, and whether a version has followed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.statements import Fact
from gpu_worker.model.generation import Answer, Later, Queue
from gpu_worker.model.responder import Responder
from gpu_worker.protocol.report import Change
from gpu_worker.protocol.wording import mentions

_SAME_STATEMENT = 0.5  # difflib's ratio


@dataclass(frozen=True, repr=False)
class Edit:
    """A statement changed, added (no `old`) or removed (no `new`)."""

    old: str | None
    new: str | None
    successors: dict[Fact, Fact | None]  # what became of each fact of `old`
    stale: list[Fact]  # those of them whose value is gone from the whole prompt

    def outdated_in(self, answer: str) -> list[Fact]:
        """The facts whose old value an answer about this statement still gives."""
        return [
            fact
            for fact, heir in self.successors.items()
            if fact.is_in(answer) and (fact in self.stale or (heir and not heir.is_in(answer)))
        ]


def find_edits(old: Brief, new: Brief) -> list[Edit]:
    before, after = ([s.text for s in brief.statements] for brief in (old, new))
    removed = [text for text in dict.fromkeys(before) if text not in after]
    pairs: list[tuple[str | None, str | None]] = []
    for text in dict.fromkeys(after):
        if text not in before:
            match = next(iter(get_close_matches(text, removed, 1, _SAME_STATEMENT)), None)
            pairs.append((match, text))
            removed = [other for other in removed if other != match]
    return [_edit(old, new, *pair) for pair in [*pairs, *((text, None) for text in removed)]]


def _edit(old: Brief, new: Brief, old_text: str | None, new_text: str | None) -> Edit:
    was = [fact for fact in old.facts if fact.statement == old_text]
    now = {fact.value: fact for fact in new.facts if fact.statement == new_text}
    arrivals = (fact for fact in now.values() if fact.value not in [f.value for f in was])
    successors = {fact: now.get(fact.value) or next(arrivals, None) for fact in was}
    # A value that the prompt still states elsewhere may rightly be said.
    stale = [
        fact
        for fact in was
        if not fact.is_in(new_text or "") and not mentions(new.public_prompt, fact.value)
    ]
    return Edit(old_text, new_text, successors, stale)


def compare_versions(
    queue: Queue,
    asked: Sequence[tuple[Edit, Sequence[str]]],
    versions: tuple[Responder, Responder],
    max_tokens: int,
) -> Later[list[Change]]:
    """For each edit, the question that shows it best: a stale answer if there is one."""
    answers = [
        (edit, questions, [queue.ask(version, questions, max_tokens) for version in versions])
        for edit, questions in asked
        if questions
    ]
    return lambda: [
        max(map(partial(_change, edit), questions, before(), after()), key=lambda c: c.stale)
        for edit, questions, (before, after) in answers
    ]


def _change(edit: Edit, question: str, before: Answer, after: Answer) -> Change:
    return Change(
        old=edit.old,
        new=edit.new,
        question=question,
        before=before.text,
        after=after.text,
        stale=any(not fact.is_in(question) for fact in edit.outdated_in(after.text)),
    )
