"""Packed rows give what transformers gives for each row alone."""

from dataclasses import replace

import pytest
import torch

from gpu_worker.model.generation import Queue, Request, ask, generate
from gpu_worker.model.loading import load_model
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Responder, Row, Runner
from gpu_worker.model.steering import NORM_EPSILON, Steering, steer, steered
from tests.support.tiny_model import TRAITS, build_tiny_model

QUESTIONS = {"hi": 9, "What is your name, and how much does it cost? " * 5: 3, "why not": 14}


def alone(model, steering, row):
    with steered(model.blocks, steering):
        return model.network(torch.tensor([row.tokens])).logits[0, row.scored].log_softmax(-1)


def test_the_operation_is_the_documented_formula():
    hidden, v, a, b = torch.randn(3, 8), torch.randn(8), torch.randn(8, 2), torch.randn(2, 8)
    normed = hidden / (hidden.square().mean(-1, keepdim=True) + NORM_EPSILON).sqrt()
    torch.testing.assert_close(steer(hidden, v, a, b), hidden + v + normed @ a @ b)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("rank", [0, 4])
def test_a_zero_artifact_changes_no_logit(ref, dtype, rank):
    model, row = load_model(ref, dtype), Row(list(range(3, 30)), range(27))
    zero = Steering.zeros([1, 2], model.width, rank)
    assert torch.equal(alone(model, zero, row), alone(model, None, row))


@pytest.mark.parametrize("architecture", TRAITS)
def test_scores_and_answers_match_the_library(architecture, tmp_path, steering):
    ref = build_tiny_model(tmp_path, architecture)
    reference = load_model(ref, torch.float32, "eager")
    runner = replace(Runner.load(ref, torch.float32), batch_tokens=80)
    # Long enough that the shared prefix is run in two pieces.
    responder = Responder(runner, prompt="You are a cat. " * 80, steering=steering)
    prompts = [responder.render([user(question)]) for question in QUESTIONS]
    answers = generate(responder, list(map(Request, prompts, QUESTIONS.values())))
    rows = [Row.answering(p, answer.tokens) for p, answer in zip(prompts, answers, strict=True)]
    expected = torch.cat([alone(reference, steering, row) for row in rows])

    torch.testing.assert_close(responder.log_probabilities(rows), expected, atol=1e-4, rtol=0)
    assert [token for answer in answers for token in answer.tokens] == expected.argmax(1).tolist()
    recorded = torch.cat([answer.top_probabilities for answer in answers])
    torch.testing.assert_close(recorded, expected.exp().topk(64).values, atol=1e-5, rtol=0)


def test_gradients_match_the_library_through_the_shared_prefix(ref, runner, steering):
    responder = Responder(runner, steering=steering)
    rows = [Row.answering(responder.render([user(question)]), [7, 8]) for question in QUESTIONS]
    reference = load_model(ref, torch.float32)
    steering.b.requires_grad_()
    packed = responder.log_probabilities(rows)[:, 9].sum()
    plain = sum(alone(reference, steering, row)[:, 9].sum() for row in rows)
    gradients = [torch.autograd.grad(total, steering.b) for total in (packed, plain)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_bf16_gradients_follow_fp32(ref, runner, steering):
    steering.b.requires_grad_()
    gradients = []
    for own in runner, Runner.load(ref, torch.bfloat16):
        responder = Responder(own, steering=steering)
        scores = responder.log_probabilities(
            [Row.answering(responder.render([user("hi")]), [7, 8])]
        )
        gradients += torch.autograd.grad(scores[:, 9].sum(), steering.b)
    assert torch.cosine_similarity(gradients[0].flatten(), gradients[1].flatten(), dim=0) > 0.99


def test_sampling_follows_its_seed(runner):
    responder = Responder(runner)
    requests = [Request(responder.render([user("hi")]), 8, temperature=1.0)] * 2
    first, again, other = ([a.tokens for a in generate(responder, requests, s)] for s in (1, 1, 2))
    assert first == again != other
    assert first[0] != first[1]


@pytest.mark.parametrize("batch_tokens", [3, 1024])
def test_responders_in_one_queue_answer_as_each_does_alone(runner, steering, batch_tokens):
    passes = []
    runner = replace(runner, batch_tokens=batch_tokens, on_pass=lambda: passes.append(1))
    conditions = [{"steering": steering}, {"prompt": "You are a cat."}, {}]
    sides = [Responder(runner, **condition) for condition in conditions]
    queue = Queue()
    later = [queue.ask(side, list(QUESTIONS), 4 + n) for n, side in enumerate(sides)]
    together = [[answer.tokens for answer in answers()] for answers in later]
    shared = len(passes)
    apart = [[a.tokens for a in ask(s, list(QUESTIONS), 4 + n)] for n, s in enumerate(sides)]
    assert together == apart
    assert batch_tokens < 1024 or shared < len(passes) - shared
