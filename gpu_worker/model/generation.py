"""Writing many answers at once, keeping the distribution that each token was drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from gpu_worker.model.attention import Cache
from gpu_worker.model.rendering import user
from gpu_worker.model.responder import Piece, Responder, Row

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


def ask(responder: Responder, questions: Sequence[str], max_tokens: int) -> list[Answer]:
    """Greedy answers to single messages."""
    requests = [Request(responder.render([user(text)]), max_tokens) for text in questions]
    return generate(responder, requests)


@torch.no_grad()
def generate(responder: Responder, requests: Sequence[Request], seed: int = 0) -> list[Answer]:
    drafts = [_Draft(request, responder.piece(_last_place(request))) for request in requests]
    generator = torch.Generator().manual_seed(seed)
    for batch in _batches(drafts, responder.runner.batch_tokens * _CACHED_PER_TRAINED_TOKEN):
        _write(responder, batch, generator)
    return [
        Answer(
            responder.model.chat.decode(draft.tokens),
            draft.tokens,
            draft.finished,
            *(torch.stack(column) for column in zip(*draft.tops, strict=True)),
        )
        for draft in drafts
    ]


def _last_place(request: Request) -> Row:
    return Row(request.prompt, [len(request.prompt) - 1])


def _batches(drafts: list[_Draft], cache_tokens: int) -> Iterator[list[_Draft]]:
    ordered = sorted(drafts, key=lambda draft: -draft.capacity)
    while ordered:
        size = max(1, cache_tokens // ordered[0].capacity)
        yield ordered[:size]
        ordered = ordered[size:]


def _write(responder: Responder, drafts: list[_Draft], generator: torch.Generator) -> None:
    cache = Cache(len(drafts), drafts[0].capacity)
    states = []
    for slots in responder.passes(range(len(drafts)), lambda i: [_last_place(drafts[i].request)]):
        pieces = [Piece(drafts[i].piece.tokens, drafts[i].piece.shared, slot=i) for i in slots]
        hidden, starts = responder.run(pieces, cache)
        states.append(hidden[[s + len(p.tokens) - 1 for s, p in zip(starts, pieces, strict=True)]])
    hidden = torch.cat(states)
    while True:
        _choose_tokens(responder, drafts, hidden, generator)
        drafts = _drop_finished(drafts, cache)
        if not drafts:
            return
        pieces = [
            Piece(d.tokens[-1:], d.piece.shared, len(d.piece.tokens) + len(d.tokens) - 1, slot)
            for slot, d in enumerate(drafts)
        ]
        hidden, _ = responder.run(pieces, cache)


def _choose_tokens(
    responder: Responder, drafts: list[_Draft], hidden: Tensor, generator: torch.Generator
) -> None:
    model = responder.model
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
