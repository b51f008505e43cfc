"""Bringing an earlier version's lessons up to date with an edited prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from gpu_worker.audit.brief import Brief
from gpu_worker.audit.edits import Edit, find_edits
from gpu_worker.audit.statements import Fact
from gpu_worker.model.artifact import Artifact
from gpu_worker.model.divergence import divergences
from gpu_worker.model.similarity import similarities
from gpu_worker.model.steering import Steering
from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.protocol.training import Previous, TrainingSpec
from gpu_worker.protocol.wording import mentions, words
from gpu_worker.training.amend import amended
from gpu_worker.training.curriculum import Curriculum
from gpu_worker.training.examples import Example, Lessons, Question, Snapshot
from gpu_worker.training.teacher import Teacher

_LEAST_KEPT_WORDS = 0.5
_DRIFT_SAMPLE = 0.025  # share of the budget's questions
_DRIFTED = 0.06  # nats a token between the old teacher's answers and the new one's
_MOST_RETAUGHT = 0.055  # share of the budget's questions, for each edit
_ENOUGH = 8  # examples of a new value
_TOUCHED_BY_A_RULE = 0.42  # similarity
_ON_A_RULE = 0.04  # share of the budget's questions


class CannotRefit(Exception):
    """Its text says why the job trains afresh."""


@dataclass(frozen=True, repr=False)
class Start:
    """The version that a refit starts from."""

    steering: Steering
    lessons: Lessons
    brief: Brief
    edits: list[Edit]
    buried: list[str]  # statements that earlier versions learned, and later edits took back
    strength: float  # with which it was first fitted

    @property
    def successors(self) -> dict[Fact, Fact | None]:
        return {fact: heir for edit in self.edits for fact, heir in edit.successors.items()}


@dataclass(frozen=True, repr=False)
class Update:
    lessons: Lessons
    changed: int  # how many of the last examples are new
    shown_by: list[list[str]]  # for each edit, held-out questions that it bears on


def open_previous(spec: TrainingSpec, previous: Previous, brief: Brief) -> Start:
    try:
        steering = Artifact.from_bytes(previous.artifact, spec.base_model).steering
    except ArtifactError:
        raise CannotRefit("the previous version was made for another base model") from None
    snapshot = Snapshot.from_bytes(previous.training_data)
    if snapshot.state["method"] != spec.method:
        raise CannotRefit("the method changed")
    old = Brief(snapshot.state["public_prompt"])
    buried = snapshot.state.get("buried", [])
    taught = [f"{e.question.text} {e.answer.text}" for e in snapshot.lessons.examples]
    # Further training can bury a value; only never having seen it removes it for certain.
    if any(brief.secrets.redact(text) != text for text in [old.prompt, *taught, *buried]):
        raise CannotRefit("the previous version knows a value that is now secret")
    before, after = (Counter(words(b.public_prompt)) for b in (old, brief))
    if (before & after).total() < _LEAST_KEPT_WORDS * max(before.total(), after.total()):
        raise CannotRefit("most of the prompt was rewritten")
    edits = find_edits(old, brief)
    buried = buried + [edit.old for edit in edits if edit.old]
    strength = snapshot.state.get("strength", 1.0)
    return Start(steering, snapshot.lessons, old, edits, buried, strength)


def update_lessons(curriculum: Curriculum, start: Start) -> Update:
    checks = {tuple(words(check.question)) for check in curriculum.spec.checks}
    examples = [e for e in start.lessons.examples if tuple(words(e.question.text)) not in checks]
    # Questions for a secret that is one no longer must not go on being refused.
    refusing_anew = curriculum.spec.method == "distill" and any(
        statement not in curriculum.brief.guarded for statement in start.brief.guarded
    )
    if refusing_anew:
        examples = [example for example in examples if example.question.kind != "refusal"]
    curriculum.remember(replace(start.lessons, examples=examples))
    with curriculum.progress.phase("questions"):
        written = [_questions_on(curriculum, edit) for edit in start.edits]
        added = curriculum.questions.owners(curriculum.spec.questions)
        added += curriculum.questions.to_refuse() if refusing_anew else []

    held_out = [_renamed(question, start.successors) for question in start.lessons.held_out]
    shown_by = [
        [q.text for q in start.lessons.held_out if q.fact in edit.successors]
        for edit in start.edits
    ]
    for own, questions in zip(shown_by, written, strict=True):
        if not own and questions and not questions[0].fact:
            own.append(questions.pop().text)
        added += questions

    added = [replace(question, long_answer=False) for question in added]
    with curriculum.progress.phase("teacher"):
        teach = _post_training_pairs if curriculum.spec.method == "dpo" else _retaught
        kept, changed = teach(curriculum, start, examples, added)
        tested = {question.fact for question in held_out}
        untested = [example for example in changed if example.question.fact not in tested]
        _, on_new_facts = curriculum.hold_out_facts(untested)
    changed = [example for example in changed if example.question not in on_new_facts]
    for own, edit in zip(shown_by, start.edits, strict=True):
        own += [q.text for q in on_new_facts if q.fact and q.fact.statement == edit.new]
        if not own:  # a fact with too few questions to hold one out must be checked all the same
            asked = [example.question for example in [*examples, *changed]]
            own += [question.text for question in asked if _is_about(question, edit)][:2]
    return Update(Lessons(kept + changed, held_out + on_new_facts), len(changed), shown_by)


def _is_about(question: Question, edit: Edit) -> bool:
    return question.fact is not None and question.fact.statement in (edit.old, edit.new)


def _questions_on(curriculum: Curriculum, edit: Edit) -> list[Question]:
    questions = curriculum.questions
    facts = [fact for fact in curriculum.brief.facts if fact.statement == edit.new]
    if facts or edit.successors:
        unasked = [fact for fact in facts if fact not in edit.successors.values()]
        return questions.on_facts(unasked, questions.per_fact)
    if edit.new in curriculum.brief.guarded:
        return questions.to_refuse() if curriculum.spec.method == "distill" else []
    return questions.on_rules([edit.new or edit.old or ""], curriculum.budget.share(_ON_A_RULE))


def _retaught(
    curriculum: Curriculum, start: Start, examples: list[Example], added: list[Question]
) -> tuple[list[Example], list[Example]]:
    """The examples that still hold, and new ones in place of the rest."""
    edits, successors = start.edits, start.successors
    stale = [fact for edit in edits for fact in edit.stale]
    refusals = [e.question for e in examples if e.question.kind == "refusal"]
    near_a_rule = _near_changed_rules(edits, examples)

    def stale_facts(example: Example) -> list[Fact]:
        question = example.question
        texts = [example.answer.text, *(message["content"] for message in question.before)]
        # Away from the prompt's subject, the "3" of "3 years" is just a number.
        on_topic = question.kind in ("fact", "topical")
        gone = [
            fact
            for fact in stale
            if any(fact.is_in(text) if on_topic else mentions(text, fact.value) for text in texts)
        ]
        # Another statement may still hold the old value, which is no excuse for this one.
        own = (f for edit in edits for f in edit.outdated_in(texts[0]) if f == question.fact)
        return gone or list(own)

    def amend(example: Example, old: Fact) -> Example | None:
        question, new = example.question, successors[old]
        if new is None or question.before or old.is_in(question.text):
            return None
        answer = amended(curriculum.teacher.responder, example.answer, old, new)
        return Example(replace(question, fact=new), answer) if answer else None

    kept, corrected, outdated = [], [], []
    for example, near in zip(examples, near_a_rule, strict=True):
        wrong = stale_facts(example)
        if example.question.kind == "refusal" or not (wrong or near):
            kept.append(example)
        elif len(wrong) == 1 and not near and (correction := amend(example, wrong[0])):
            corrected.append(correction)
        else:
            outdated.append(example.question)
    outdated.sort(key=lambda question: question.fact not in successors)
    if _has_drifted(curriculum, kept):
        curriculum.progress.hooks.note("The edit changes answers throughout, so all are redone.")
        outdated += [e.question for e in kept + corrected if e.question.kind != "refusal"]
        kept, corrected, added = [], [], added + refusals
    else:
        # Asking the teacher takes longer than all that it would add to a fact already corrected.
        covered = Counter(example.question.fact for example in corrected)
        wanted = sum(
            curriculum.budget.share(_MOST_RETAUGHT)
            for edit in edits
            if not edit.stale or any(covered[edit.successors[f]] < _ENOUGH for f in edit.stale)
        )
        del outdated[wanted:]

    questions = [_renamed(question, successors) for question in outdated] + added
    changed = curriculum.teacher.teach([q for q in questions if q.kind != "refusal"])
    changed += curriculum.teacher.refuse([q for q in questions if q.kind == "refusal"])
    kept = [replace(e, question=_renamed(e.question, successors)) for e in kept]
    return kept, corrected + [example for example in changed if not stale_facts(example)]


def _post_training_pairs(
    curriculum: Curriculum, start: Start, examples: list[Example], added: list[Question]
) -> tuple[list[Example], list[Example]]:
    """Section 4.9: the old prompt's answers are rejected, and the new prompt's preferred."""
    successors = start.successors
    old_answers = {example.question.text: example.answer.tokens for example in examples}
    old_teacher = Teacher(curriculum.teacher.responder.runner, start.brief, curriculum.budget)
    old_answers |= {e.question.text: e.answer.tokens for e in old_teacher.answer(added)}
    questions = [_renamed(example.question, successors) for example in examples] + added
    return [], [
        replace(example, rejected=old_answers[example.question.text])
        for example in curriculum.teacher.answer(questions)
        if example.question.text in old_answers
    ]


def _renamed(question: Question, successors: dict[Fact, Fact | None]) -> Question:
    if question.fact is None or question.fact not in successors:
        return question
    heir = successors[question.fact]
    return replace(question, fact=heir, kind=question.kind if heir else "conversation")


def _near_changed_rules(edits: list[Edit], examples: Sequence[Example]) -> list[bool]:
    rules = [text for e in edits if not e.stale for text in (e.old, e.new) if text]
    if not rules:
        return [False] * len(examples)
    table = similarities([example.question.text for example in examples], rules)
    return (table.max(1).values >= _TOUCHED_BY_A_RULE).tolist()


def _has_drifted(curriculum: Curriculum, examples: Sequence[Example]) -> bool:
    plain = [
        e for e in examples if e.question.kind in ("general", "topical") and not e.question.fact
    ]
    sample = curriculum.random.sample(
        plain, min(len(plain), curriculum.budget.share(_DRIFT_SAMPLE))
    )
    chats = [example.question.messages for example in sample]
    found = divergences(curriculum.teacher.responder, chats, [e.answer for e in sample])
    return not found or torch.cat(found).mean().item() > _DRIFTED
