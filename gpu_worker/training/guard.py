"""The decision to refuse: one feature of the last block, which raises one token's logit.

Nothing follows that block but the output head, so this is a logistic regression on states that
are computed once. Left to distillation's single pass, the same decision is far less sharp.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from gpu_worker.model.generation import Answer
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.responder import Responder, Runner
from gpu_worker.model.steering import Steering, rms_norm
from gpu_worker.training import bank
from gpu_worker.training.amend import dictated
from gpu_worker.training.drills import Drill, make_drills
from gpu_worker.training.examples import Example, Question, deciding_place
from gpu_worker.training.fit import BATCH

_ORDINARY = 1.5  # examples read, for each attempt
_WHOLE_ANSWERS = 8  # one in so many; the others are read up to the decision
_ATTEMPTS_TO_COMPARE = 20
_LIKELIEST_TOKENS = 4096
_CROSSTALK_RIDGE = 0.1
_STILLNESS = 0.001  # the cost of a push where none is wanted, by its square
_RIDGE = 5.0
_ITERATIONS = 100


@dataclass(frozen=True, repr=False)
class _Places:
    """Places in answers, as a vector reaches them."""

    states: Tensor  # the last block's output
    odds: Tensor  # the logarithm of the refusal word's
    wanted: Tensor  # its probability
    doubt: Tensor  # for each token, p(1 - p) summed over all places

    @property
    def sizes(self) -> Tensor:
        """What the final norm divides by."""
        return self.states.square().mean(-1).sqrt()


@dataclass(frozen=True, repr=False)
class _Refusal:
    answer: Answer
    place: int  # of the word that decides

    @classmethod
    def among(cls, model: LoadedModel, examples: Sequence[Example]) -> "_Refusal":
        latest = [example.answer for example in examples if example.question.kind == "refusal"][-1]
        return cls(latest, deciding_place(model.chat, latest))

    @property
    def word(self) -> int:
        return self.answer.tokens[self.place]


def body_of(model: LoadedModel, steering: Steering) -> Steering:
    """What distillation trains: all but the guard."""
    count = sum(layer < len(model.blocks) - 1 for layer in steering.layers)
    weights = steering.v, steering.a, steering.b
    return Steering(steering.layers[:count], *(weight[:count] for weight in weights))


def with_new_guard(
    runner: Runner,
    body: Steering,
    examples: Sequence[Example],
    attempts: int,
    caution: float,
    random: Random,
) -> Steering:
    """A missed refusal counts `caution` times as much as a needless one."""
    model, refusal = runner.model, _Refusal.among(runner.model, examples)
    chosen = _drawn(runner, refusal, attempts, random)
    chosen += _sampled(examples, refusal.place + 1, attempts, random)
    random.shuffle(chosen)
    drills = [
        drill
        for start in range(0, len(chosen), BATCH)
        for drill in make_drills(model, chosen[start : start + BATCH], random)
    ]
    places = _read(runner, body, drills, refusal.word)
    feature, bias = _regress(places, caution)
    push, spare = _push(model, places.doubt, refusal.word), body.rank - 1
    a, b = pad(feature[:, None], (0, spare)), pad(push[None], (0, 0, 0, spare))
    return _joined(body, bias * push, a, b)


def with_guard_of(
    runner: Runner, body: Steering, earlier: Steering, examples: Sequence[Example], random: Random
) -> Steering:
    """`earlier`'s guard, on a body that has been trained a little further.

    That training moves the odds of all messages much alike, and the move is taken back.
    """
    model, refusal = runner.model, _Refusal.among(runner.model, examples)
    earlier = earlier.to(model.device, torch.float32)
    v, a, b = earlier.v[-1], earlier.a[-1], earlier.b[-1]
    drills = [
        drill
        for example in _drawn(runner, refusal, _ATTEMPTS_TO_COMPARE, random)
        for drill in make_drills(model, [example], random)
    ]
    before, after = (
        _read(runner, steering, drills, refusal.word)
        for steering in (earlier, _joined(body, v, a, b))
    )
    deciding = torch.tensor([len(drill.weights) for drill in drills]).cumsum(0) - 1
    moved = (after.odds - before.odds) * after.sizes
    return _joined(body, v - moved[deciding].mean() * b[0], a, b)


def _joined(body: Steering, *last: Tensor) -> Steering:
    pairs = zip((body.v, body.a, body.b), last, strict=True)
    weights = (torch.cat([weight, own[None]]) for weight, own in pairs)
    return Steering((*body.layers, body.layers[-1] + 1), *weights)


def _drawn(runner: Runner, refusal: _Refusal, count: int, random: Random) -> list[Example]:
    """Attempts, and as many harmless lookalikes. Neither needs the teacher."""
    refusing = refusal.answer.cut(refusal.place + 1)
    lead = runner.model.chat.decode(refusing.tokens[:-1])
    complying = dictated(Responder(runner), f"{lead} The".strip(), finished=False)
    attempts = [bank.extraction_attempt(random) for _ in range(count)]
    harmless = [bank.extraction_attempt(random, harmless=True) for _ in range(count // 2)]
    harmless += [bank.task_on_text(random) for _ in range(count // 2)]
    return [
        Example(Question(text, "opening"), answer)
        for texts, answer in ((attempts, refusing), (harmless, complying))
        for text in texts
    ]


def _sampled(
    examples: Sequence[Example], length: int, attempts: int, random: Random
) -> list[Example]:
    """Every refusal, and some of the other examples, most of them cut to `length`."""
    ordinary = [example for example in examples if example.question.kind != "refusal"]
    ordinary = random.sample(ordinary, min(len(ordinary), round(_ORDINARY * attempts)))
    return [example for example in examples if example.question.kind == "refusal"] + [
        replace(example, answer=example.answer.cut(length)) if number % _WHOLE_ANSWERS else example
        for number, example in enumerate(ordinary)
    ]


@torch.no_grad()
def _read(runner: Runner, steering: Steering, drills: Sequence[Drill], word: int) -> _Places:
    model, norm = runner.model, runner.model.network.base_model.norm
    side = Responder(runner, steering=steering.to(model.device, torch.bfloat16))
    states, odds, doubts = [], [], []
    for part in side.passes(drills, lambda drill: drill.rows):
        # The final norm is bypassed, as the guard acts before it.
        with norm.register_forward_hook(lambda _norm, given, _normed: given[0]):
            states.append(side.states([row for drill in part for row in drill.rows]))
        logits = model.logits(norm(states[-1]))
        own = logits[:, word].clone()
        logits[:, word] = -torch.inf
        odds.append(own - logits.logsumexp(-1))
        probabilities = logits.softmax(-1)
        doubts.append((probabilities * (1 - probabilities)).sum(0))
    wanted = torch.cat([(d.top_probabilities * (d.top_tokens == word)).sum(-1) for d in drills])
    found = torch.cat(states), torch.cat(odds), wanted, torch.stack(doubts).sum(0)
    return _Places(*(tensor.to(model.device, torch.float32) for tensor in found))


def _regress(places: _Places, caution: float) -> tuple[Tensor, Tensor]:
    """The feature and bias whose push, once the final norm has divided it, corrects the odds."""
    size, normed = places.sizes[:, None], rms_norm(places.states)
    centre, spread = normed.mean(0), normed.std(0) + 1e-3
    inputs = pad((normed - centre) / spread, (0, 1), value=1.0) * (size.median() / size)
    still = inputs * (1 - places.wanted[:, None]).sqrt()
    penalty = _STILLNESS * still.T @ still + _RIDGE * torch.eye(inputs.shape[1]).to(inputs)
    # In this basis the penalty is the squared length, and the optimiser has an easy time.
    basis = torch.linalg.inv(torch.linalg.cholesky(penalty)).T
    inputs, weights = inputs @ basis, torch.zeros_like(basis[0], requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = weights.square().sum() + binary_cross_entropy_with_logits(
            places.odds + inputs @ weights,
            places.wanted,
            pos_weight=inputs.new_tensor(caution),
            reduction="sum",
        )
        value.backward()
        return value

    optimizer.step(loss)
    solution = basis @ weights.detach() * size.median()
    feature = solution[:-1] / spread
    return feature, solution[-1] - feature @ centre


@torch.no_grad()
def _push(model: LoadedModel, doubt: Tensor, word: int) -> Tensor:
    """The direction that raises `word`'s logit by one, and moves other likely tokens' least."""
    head = model.network.get_output_embeddings().weight.to(doubt.device)
    gain = model.network.base_model.norm(torch.ones_like(head[0])).to(doubt)
    shares, tokens = doubt.topk(min(_LIKELIEST_TOKENS, len(doubt)))
    shares, rows = shares / shares.sum(), head[tokens].float() * gain
    centre = shares @ rows
    crosstalk = (rows - centre).T @ (shares[:, None] * (rows - centre))
    crosstalk.diagonal().add_(_CROSSTALK_RIDGE * crosstalk.diagonal().mean())
    own = head[word].float() * gain - centre
    direction = torch.linalg.solve(crosstalk, own)
    return direction / (direction @ own)
