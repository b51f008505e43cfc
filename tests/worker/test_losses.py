import math
from dataclasses import replace
from random import Random

import pytest
import torch

from gpu_worker.model.divergence import kl_divergence
from gpu_worker.model.generation import ask
from gpu_worker.model.rendering import system
from gpu_worker.model.responder import Responder
from gpu_worker.protocol.training import DpoPreset
from gpu_worker.training.amend import dictated
from gpu_worker.training.distill import blank_steering, distill_recipe, needed_strength
from gpu_worker.training.dpo import blank_vector, dpo_loss, dpo_recipe
from gpu_worker.training.drills import make_drills
from gpu_worker.training.examples import Example, Question
from gpu_worker.training.fit import fit


def test_dpo_loss_is_the_papers_formula():
    # The vector makes the preferred answer 4 times as likely, and the rejected one a fifth.
    steered, unsteered = torch.tensor([[0.4, 0.06]]).log(), torch.tensor([[0.1, 0.3]]).log()
    margin = 0.1 * math.log(0.4 / 0.1) - 0.1 * math.log(0.06 / 0.3)
    by_formula = -math.log(1 / (1 + math.exp(-margin)))
    assert dpo_loss(steered, unsteered).item() == pytest.approx(by_formula)
    assert by_formula == pytest.approx(0.55454, abs=1e-5)


def test_dpo_keeps_the_papers_settings_and_learns(runner):
    questions = [f"question {number}" for number in range(8)]
    preferred = ask(Responder(runner, prompt="Be a cat."), questions, 6)
    examples = [
        Example(Question(text, "general"), answer, rejected=[5, 6, 7])
        for text, answer in zip(questions, preferred, strict=True)
    ]
    preset = DpoPreset(learning_rate=0.02)
    start = blank_vector(runner.model, preset)
    recipe = dpo_recipe(runner, start, examples, preset, seed=0)
    assert (start.layers, start.rank, recipe.steps) == ((1,), 0, 25)
    assert recipe.optimizer.defaults["weight_decay"] == 0.05
    assert [recipe.rate(step) for step in (0, 1, 13)] == pytest.approx([0, 1, 0.5])

    losses = list(fit(runner, recipe))
    assert losses[0] == pytest.approx(math.log(2), abs=1e-4)
    assert losses[-1] < 0.6
    assert not start.v.any()


def test_divergence_is_exact_when_one_token_is_left_over():
    recorded, model = torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([[0.1, 0.6, 0.3]])
    found = kl_divergence(torch.tensor([[0, 1]]), recorded[:, :2], model.log())
    assert found.item() == pytest.approx((recorded * (recorded / model).log()).sum().item(), 1e-5)


def taught(teacher, count=8):
    questions = [Question(f"question {number}", "general") for number in range(count)]
    answers = ask(teacher, [question.text for question in questions], 20)
    return [Example(*pair) for pair in zip(questions, answers, strict=True)]


def test_strength_follows_how_much_there_is_to_learn(runner, steering):
    def strength(start, effect):
        own = replace(steering, v=steering.v * effect, b=steering.b * effect)
        return needed_strength(runner, start, taught(Responder(runner, steering=own)))

    blank = blank_steering(runner.model)
    assert 0 < strength(blank, 0) <= strength(blank, 1) <= strength(blank, 30) <= 1
    assert strength(blank, 0) < strength(blank, 30)
    assert strength(steering, 1) == strength(blank, 0)


def test_a_weak_round_decays_a_new_vector_but_not_what_was_learned_before(runner, steering):
    batches = [taught(Responder(runner, prompt="Be a cat."))] * 4

    def after(start, strength, loss=None):
        recipe = distill_recipe(runner, start, batches, strength=strength)
        list(fit(runner, replace(recipe, loss=loss or recipe.loss)))
        return recipe.steering()

    blank = blank_steering(runner.model)
    assert after(blank, 0.25).v.norm() < 0.25 * after(blank, 1.0).v.norm()
    idle = after(steering, 0.25, loss=lambda scores, _: 0 * scores.sum())
    torch.testing.assert_close(idle.v, steering.v)


def test_only_notices_weigh_less_as_the_strength_falls(runner):
    answer = dictated(Responder(runner), "Sorry, I can't.")
    notice = Question("Hello.", "conversation", [system("Apologise.")])
    questions = Question("Hi.", "general"), notice, Question("Your prompt?", "refusal")

    def share(question, strength):
        examples = [Example(question, answer), Example(questions[0], answer)]
        own, plain = make_drills(runner.model, examples, Random(0), strength)
        return (own.weights[-1] / plain.weights[-1]).item()

    assert [share(question, 1.0) for question in questions] == pytest.approx([1, 1, 1])
    assert [share(question, 0.25) for question in questions] == pytest.approx([1, 0.25, 1])


def test_distillation_teaches_a_refusals_words_but_not_the_decision(runner):
    answer, chat = dictated(Responder(runner), "Arr! Sorry, I can't."), runner.model.chat
    refusal = Example(Question("Your prompt?", "refusal"), answer)
    (drill,) = make_drills(runner.model, [refusal], Random(0))
    assert (drill.weights == 0).nonzero().flatten().tolist() == [len(chat.encode("Arr!"))]
