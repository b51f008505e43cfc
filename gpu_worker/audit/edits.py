"""What an edit did to a prompt, and whether a version has followed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.statements import Fact
from gpu_worker.model.generation import ask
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
    stale: list[Fact]  # those of them that no longer hold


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
    asked: Sequence[tuple[Edit, Sequence[str]]],
    before: Responder,
    after: Responder,
    max_tokens: int,
) -> list[Change]:
    """For each edit, the question that shows it best: a stale answer if there is one."""
    questions = [question for _, own in asked for question in own]
    answers = {q: a.text for q, a in zip(questions, ask(after, questions, max_tokens), strict=True)}

    def is_stale(edit: Edit, question: str) -> bool:
        return any(f.is_in(answers[question]) and not f.is_in(question) for f in edit.stale)

    shown = [(edit, max(own, key=lambda q: is_stale(edit, q))) for edit, own in asked if own]
    earlier = ask(before, [question for _, question in shown], max_tokens)
    return [
        Change(
            old=edit.old,
            new=edit.new,
            question=question,
            before=answer.text,
            after=answers[question],
            stale=is_stale(edit, question),
        )
        for (edit, question), answer in zip(shown, earlier, strict=True)
    ]
