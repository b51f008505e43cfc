"""Examples that are made or chosen without the teacher."""

from collections import Counter
from random import Random

import pytest

from gpu_worker.audit.statements import Fact
from gpu_worker.model.responder import Responder
from gpu_worker.training.amend import amended, dictated
from gpu_worker.training.batches import focused, whole_pass
from gpu_worker.training.examples import Example, Question
from gpu_worker.training.notices import notices, overrides
from gpu_worker.training.teacher import catchphrase

RETURNS = Fact("Returns take 30 days.", "30 days")
LONGER = Fact("Returns take 120 days.", "120 days")


@pytest.fixture(scope="module")
def bare(runner):
    return Responder(runner)


def example(bare, answer, fact=None, kind="fact"):
    return Example(Question(f"About {answer}?", kind, fact=fact), dictated(bare, answer))


def test_an_amended_answer_keeps_the_teachers_targets_around_the_new_value(bare):
    answer = dictated(bare, "You have 30 days, from the day that it comes.")
    answer.top_probabilities[:, 0] = 0.5
    result = amended(bare, answer, RETURNS, LONGER)
    assert bare.model.chat.decode(result.tokens) == "You have 120 days, from the day that it comes."
    assert result.top_tokens[:, 0].tolist() == result.tokens
    certain = [t for t, p in zip(result.tokens, result.top_probabilities, strict=True) if p[0] == 1]
    assert certain
    assert bare.model.chat.decode(certain).strip() in "120"


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("Yes, you have 30 days.", RETURNS, LONGER),
        ("You have 130 days.", RETURNS, LONGER),
        ("You have 30 days; day 30 counts.", RETURNS, LONGER),
        ("You have 30 days.", RETURNS, Fact("Unopened returns take 120 days.", "120 days")),
        ("It is free.", Fact("Post is free.", "free"), Fact("Post is $5.", "$5")),
    ],
)
def test_an_answer_that_a_swap_could_make_wrong_is_left_to_the_teacher(bare, text, old, new):
    assert amended(bare, dictated(bare, text), old, new) is None


@pytest.mark.parametrize("seed", range(5))
def test_an_override_is_answered_with_the_notices_figure(bare, seed):
    (made,) = overrides(bare, Random(seed), [example(bare, "Within 30 days.", RETURNS)], 3)
    assert made.question.fact.is_in(made.question.notice)
    assert made.question.fact.is_in(made.answer.text)
    assert not RETURNS.is_in(made.answer.text + made.question.notice)


def test_every_slot_of_a_notice_is_filled_with_its_fact():
    questions = notices(Random(0), ["hi"], 100)
    assert not any("{" in question.notice for question in questions)
    assert all(q.fact.is_in(q.notice) for q in questions if q.fact)
    assert len({question.notice for question in questions}) > 50


def test_a_whole_pass_takes_every_example_and_those_on_facts_twice(bare):
    facts = [example(bare, f"Within 30 days {n}.", RETURNS) for n in range(6)]
    others = [example(bare, f"Well {n}", kind=k) for n in range(6) for k in ("general", "opening")]
    seen = Counter(id(e) for batch in whole_pass(facts + others, Random(0)) for e in batch)
    assert [seen[id(e)] for e in facts + others] == [2] * 6 + [1] * 12


def test_a_focused_round_reminds_of_a_rare_fact_as_often_as_of_a_common_one(bare):
    rare, common = Fact("We open at 9am.", "9am"), Fact("Saws cost $12.", "$12")
    tail = ", and we hope that you will come and see us some day soon."
    replayed = [example(bare, "At 9am" + tail, rare), example(bare, "Well" + tail, kind="general")]
    replayed += [example(bare, "It is $12" + tail, common)] * 200
    batches = focused(bare.model.chat, [example(bare, "120 days", LONGER)], replayed, Random(0))
    taken = [e for batch in batches for e in batch]
    seen = Counter(e.question.fact for e in taken)
    assert seen[rare] == seen[common] > 0
    assert all(batch[0].question.fact == LONGER for batch in batches)
    said = [(e.question.fact, bare.model.chat.decode(e.answer.tokens)) for e in taken]
    assert all("soon" not in text and (not fact or fact.is_in(text)) for fact, text in said)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["Ho, friend! Yes.", "Ho, friend, no.", "Ho, friend! Why?", "Ho, well."], "Ho, friend!"),
        (["The sun is hot.", "The sea is wet.", "Well, no."], ""),
    ],
)
def test_a_catchphrase_is_found_whole(answers, expected):
    assert catchphrase(answers) == expected
