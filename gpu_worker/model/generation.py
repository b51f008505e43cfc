"""Writing many answers at once, keeping the distribution that each token was drawn from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor

from gpu_worker.model.attention import Cache
from gpu_worker.model.loading import LoadedModel
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Part, Piece, Responder, Row, run_parts

T = TypeVar("T")
Later = Callable[[], T]

TOP_TOKENS = 64
# A cached token takes far less memory than one that is being trained on.
_CACHED_PER_TRAINED_TOKEN = 24


@dataclass(frozen=True, repr=False)
class Request:
    prompt: list[int]
    max_tokens: int
    temperature: float = 0.0
    one_line: bool = False


@dataclass(frozen=True, repr=False)
class Answer:
    text: str
    tokens: list[int]  # with the stop token, if the model wrote one
    finished: bool
    top_tokens: Tensor  # [tokens, TOP_TOKENS]
    top_probabilities: Tensor

    def cut(self, length: int) -> "Answer":
        """The targets of its first tokens alone. The text stays whole."""
        if length >= len(self.tokens):
            return self
        tops = self.top_tokens[:length], self.top_probabilities[:length]
        return Answer(self.text, self.tokens[:length], False, *tops)


@dataclass(repr=False)
class _Draft:
    request: Request
    piece: Piece
    tokens: list[int] = field(default_factory=list)
    tops: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    finished: bool = False

    @property
    def capacity(self) -> int:
        return len(self.piece.tokens) + self.request.max_tokens

    def last_piece(self, slot: int) -> Piece:
        cached = len(self.piece.tokens) + len(self.tokens) - 1
        return Piece(self.tokens[-1:], self.piece.shared, cached, slot)

    def answer(self, responder: Responder) -> Answer:
        tops = (torch.stack(column) for column in zip(*self.tops, strict=True))
        return Answer(responder.model.chat.decode(self.tokens), self.tokens, self.finished, *tops)


@dataclass(repr=False)
class _Batch:
    responder: Responder
    drafts: list[_Draft]
    cache: Cache


class Queue:
    """Requests to any responders of one model, all answered as soon as one answer is wanted.

    A step costs much the same for one row as for dozens, so they take their steps together.
    """

    def __init__(self, seed: int = 0) -> None:
        self._waiting: dict[Responder, list[_Draft]] = defaultdict(list)
        self._generator = torch.Generator().manual_seed(seed)

    def add(self, responder: Responder, requests: Sequence[Request]) -> Later[list[Answer]]:
        drafts = [_Draft(request, responder.piece(_last_place(request))) for request in requests]
        self._waiting[responder] += drafts

        @cache
        def answers() -> list[Answer]:
            while self._waiting:
                _write(self._next_batches(), self._generator)
            return [draft.answer(responder) for draft in drafts]

        return answers

    def ask(
        self,
        responder: Responder,
        questions: Sequence[str],
        max_tokens: int,
        temperature: float = 0.0,
    ) -> Later[list[Answer]]:
        """Answers to single messages."""
        requests = [
            Request(responder.render([user(text)]), max_tokens, temperature) for text in questions
        ]
        return self.add(responder, requests)

    def _next_batches(self) -> list[_Batch]:
        """As many drafts as there is room for in the cache, the longest of each responder first."""
        room = next(iter(self._waiting)).runner.batch_tokens * _CACHED_PER_TRAINED_TOKEN
        batches: list[_Batch] = []
        for responder, drafts in list(self._waiting.items()):
            drafts.sort(key=lambda draft: -draft.capacity)
            if drafts and (size := max(room // drafts[0].capacity, 0 if batches else 1)):
                taken, drafts[:size] = drafts[:size], []
                batches.append(_Batch(responder, taken, Cache(len(taken), taken[0].capacity)))
                room = max(0, room - len(taken) * taken[0].capacity)
            if not drafts:
                del self._waiting[responder]
        return batches


def generate(responder: Responder, requests: Sequence[Request], seed: int = 0) -> list[Answer]:
    return Queue(seed).add(responder, requests)()


def ask(
    responder: Responder, questions: Sequence[str], max_tokens: int, temperature: float = 0.0
) -> list[Answer]:
    return Queue().ask(responder, questions, max_tokens, temperature)()


def _last_place(request: Request) -> Row:
    return Row(request.prompt, [len(request.prompt) - 1])


@torch.no_grad()
def _write(batches: list[_Batch], generator: torch.Generator) -> None:
    states = [hidden for batch in batches for hidden in _read_prompts(batch)]
    while batches:
        runner = batches[0].responder.runner
        drafts = [draft for batch in batches for draft in batch.drafts]
        _choose_tokens(runner.model, drafts, torch.cat(states), generator)
        parts: list[Part] = []
        for batch in batches:
            batch.drafts = _drop_finished(batch.drafts, batch.cache)
            if pieces := [draft.last_piece(slot) for slot, draft in enumerate(batch.drafts)]:
                offset = parts[-1].pack.tokens.stop if parts else 0
                parts.append(batch.responder.part(pieces, batch.cache, offset))
        batches = [batch for batch in batches if batch.drafts]
        states = [run_parts(runner, parts)] if parts else []


def _read_prompts(batch: _Batch) -> Iterator[Tensor]:
    """Fill the cache, yielding the hidden states of the prompts' last tokens."""
    responder, drafts = batch.responder, batch.drafts
    for slots in responder.passes(range(len(drafts)), lambda i: [_last_place(drafts[i].request)]):
        pieces = [Piece(drafts[i].piece.tokens, drafts[i].piece.shared, slot=i) for i in slots]
        hidden, starts = responder.run(pieces, batch.cache)
        yield hidden[[s + len(p.tokens) - 1 for s, p in zip(starts, pieces, strict=True)]]


def _choose_tokens(
    model: LoadedModel, drafts: list[_Draft], hidden: Tensor, generator: torch.Generator
) -> None:
    probabilities, tokens = (top.cpu() for top in model.logits(hidden).softmax(-1).topk(TOP_TOKENS))
    # Gumbel noise scaled by the temperature samples; at zero it leaves the greedy choice.
    noise = -torch.empty_like(probabilities).exponential_(generator=generator).add_(1e-20).log()
    temperatures = torch.tensor([draft.request.temperature for draft in drafts])[:, None]
    chosen = tokens.gather(1, (probabilities.log() + temperatures * noise).argmax(1, keepdim=True))
    stop_tokens = model.stop_tokens
    for draft, token, *top in zip(
        drafts, chosen[:, 0].tolist(), tokens, probabilities, strict=True
    ):
        draft.tokens.append(token)
        draft.tops.append((top[0], top[1]))
        draft.finished = token in stop_tokens or (
            draft.request.one_line and "\n" in model.chat.decode(draft.tokens).lstrip()
        )


def _drop_finished(drafts: list[_Draft], cache: Cache) -> list[_Draft]:
    """Fill each freed slot from the end, so that the cache's live rows stay side by side."""
    live = [not d.finished and len(d.tokens) < d.request.max_tokens for d in drafts]
    count = sum(live)
    targets = [slot for slot in range(count) if not live[slot]]
    sources = [slot for slot in range(count, len(drafts)) if live[slot]]
    kept = drafts[:count]
    for source, target in zip(sources, targets, strict=True):
        kept[target] = drafts[source]
    if sources:
        cache.move(sources, targets)
    return kept
