"""A model under one condition (a text prompt, a vector, or neither), run on many chats at once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import TypeVar

import torch
from torch import Tensor

from gpu_worker.model.attention import PACKED_ATTENTION, Cache, Group, KeysValues, Pack
from gpu_worker.model.loading import LoadedModel, load_model
from gpu_worker.model.rendering import Message, system
from gpu_worker.model.steering import Steering, steered
from gpu_worker.protocol.models import ModelRef

T = TypeVar("T")

_PREFIX_PIECE = 512  # bounds the attention scores held for a long prompt
_CPU_BATCH_TOKENS = 1024


@dataclass(frozen=True, repr=False)
class Row:
    """Tokens to run, and the places among them whose next token is of interest."""

    tokens: list[int]
    scored: Sequence[int]

    @classmethod
    def answering(cls, prompt: list[int], answer: list[int]) -> "Row":
        tokens = prompt + answer[:-1]
        return cls(tokens, range(len(prompt) - 1, len(tokens)))


@dataclass(frozen=True, repr=False)
class Piece:
    """The tokens of a row that one pass runs."""

    tokens: list[int]
    shared: int
    cached: int = 0
    slot: int | None = None


@dataclass(frozen=True, repr=False)
class Part:
    """One responder's share of a pass."""

    pack: Pack
    pieces: list[Piece]  # as they are packed
    steering: Steering | None
    starts: list[int]  # in the pass, of the pieces as they were given


@dataclass(frozen=True)
class Runner:
    """A model, how many tokens it may train on at once, and whom to tell after each pass."""

    model: LoadedModel
    batch_tokens: int
    on_pass: Callable[[], None] = lambda: None

    @classmethod
    def load(cls, ref: ModelRef, dtype: torch.dtype | None = None) -> "Runner":
        model = load_model(ref, dtype, PACKED_ATTENTION)
        return cls(model, affordable_tokens(model))


def affordable_tokens(model: LoadedModel) -> int:
    if model.device.type == "cpu":
        return _CPU_BATCH_TOKENS
    config = model.network.config
    kept_per_layer = (
        20 * model.width + 6 * config.intermediate_size + 4000 * config.num_attention_heads
    )
    bytes_per_token = len(model.blocks) * kept_per_layer + 12 * config.vocab_size
    free, _ = torch.cuda.mem_get_info(model.device)
    return max(256, min(8192, int(0.6 * free / bytes_per_token)))


class Responder:
    def __init__(
        self,
        runner: Runner,
        *,
        prompt: str | None = None,
        steering: Steering | None = None,
        prefix: list[int] | None = None,
    ) -> None:
        """`prefix` is what most rows will start with; by default, the opening of a chat."""
        self.runner, self.model, self.steering = runner, runner.model, steering
        self._lead = [] if prompt is None else [system(prompt)]
        self._prefix_tokens = prefix or self.opening()
        self._prefix: KeysValues = {}

    @property
    def is_bare(self) -> bool:
        return not self._lead and self.steering is None

    def render(self, messages: Sequence[Message]) -> list[int]:
        return self.model.chat.render([*self._lead, *messages], steered=self.steering is not None)

    def opening(self, messages: Sequence[Message] = ()) -> list[int]:
        return self.model.chat.opening([*self._lead, *messages], steered=self.steering is not None)

    def piece(self, row: Row, slot: int | None = None) -> Piece:
        """What remains of `row` after the part that it has in common with the prefix."""
        shared = common_start(self._prefix_tokens, row.tokens[: row.scored[0]])
        return Piece(row.tokens[shared:], shared, slot=slot)

    def log_probabilities(self, rows: Sequence[Row]) -> Tensor:
        """[scored places of all rows, vocabulary], in one pass."""
        return self.model.logits(self.states(rows)).log_softmax(-1)

    def states(self, rows: Sequence[Row]) -> Tensor:
        """The last hidden states at the scored places of all rows."""
        pieces = [self.piece(row) for row in rows]
        hidden, starts = self.run(pieces)
        places = [
            start + place - piece.shared
            for row, piece, start in zip(rows, pieces, starts, strict=True)
            for place in row.scored
        ]
        return hidden[places]

    def passes(self, items: Sequence[T], rows: Callable[[T], Sequence[Row]]) -> Iterator[list[T]]:
        """`items` in order, as many at a time as one pass can take."""
        batch: list[T] = []
        size = 0
        for item in items:
            length = sum(len(self.piece(row).tokens) for row in rows(item))
            if batch and size + length > self.runner.batch_tokens:
                yield batch
                batch, size = [], 0
            batch.append(item)
            size += length
        if batch:
            yield batch

    def run(self, pieces: Sequence[Piece], cache: Cache | None = None) -> tuple[Tensor, list[int]]:
        """The last hidden states of all tokens, and where each piece's begin."""
        part = self.part(pieces, cache)
        return run_parts(self.runner, [part]), part.starts

    def part(self, pieces: Sequence[Piece], cache: Cache | None, offset: int = 0) -> Part:
        """`pieces` laid out for a pass, in which `offset` tokens come before them."""
        # A prefix kept from an earlier pass would carry no gradient to the steering.
        prefix = {} if torch.is_grad_enabled() else self._prefix
        groups = [] if prefix else [[piece] for piece in self._prefix_pieces()]
        groups += _similar_lengths(pieces)
        packed = [piece for group in groups for piece in group]
        offsets = list(accumulate((len(piece.tokens) for piece in packed), initial=0))
        starts = {id(piece): start for piece, start in zip(packed, offsets, strict=False)}
        pack = Pack(
            slice(offset, offset + offsets[-1]),
            [_layout(group, starts[id(group[0])], self.model.device) for group in groups],
            prefix,
            len(self._prefix_tokens),
            cache,
            continuing=pieces[0].cached > 0,
        )
        return Part(pack, packed, self.steering, [offset + starts[id(piece)] for piece in pieces])

    def _prefix_pieces(self) -> Iterator[Piece]:
        for start in range(0, len(self._prefix_tokens), _PREFIX_PIECE):
            yield Piece(self._prefix_tokens[start : start + _PREFIX_PIECE], shared=start)


def common_start(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens the two share before they differ."""
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def run_parts(runner: Runner, parts: Sequence[Part]) -> Tensor:
    """The last hidden states of one pass, which reads the weights once for all its parts."""
    model, pieces = runner.model, [piece for part in parts for piece in part.pieces]
    tokens = [token for piece in pieces for token in piece.tokens]
    positions = [p.shared + p.cached + i for p in pieces for i in range(len(p.tokens))]
    with ExitStack() as hooks:
        for part in parts:
            own = part.pack.tokens if len(parts) > 1 else None
            hooks.enter_context(steered(model.blocks, part.steering, own))
        hidden = model.network.base_model(
            input_ids=torch.tensor([tokens], device=model.device),
            position_ids=torch.tensor([positions], device=model.device),
            use_cache=False,
            packs=[part.pack for part in parts],
        ).last_hidden_state[0]
    runner.on_pass()
    return hidden


def _similar_lengths(pieces: Sequence[Piece]) -> list[list[Piece]]:
    groups: list[list[Piece]] = []
    for piece in sorted(pieces, key=lambda piece: -len(piece.tokens)):
        if not groups or len(groups[-1][0].tokens) > 1.3 * len(piece.tokens) + 16:
            groups.append([])
        groups[-1].append(piece)
    return groups


def _layout(pieces: list[Piece], start: int, device: torch.device) -> Group:
    tensor = partial(torch.tensor, device=device)
    lengths = tensor([len(piece.tokens) for piece in pieces])[:, None]
    steps = torch.arange(len(pieces[0].tokens), device=device)
    return Group(
        index=start + lengths.cumsum(0) - lengths + torch.minimum(steps, lengths - 1),
        real=(steps < lengths).flatten().nonzero()[:, 0],
        shared=tensor([piece.shared for piece in pieces]),
        cached=tensor([piece.cached for piece in pieces]),
        slots=None if pieces[0].slot is None else tensor([piece.slot for piece in pieces]),
        key_count=max(piece.cached + len(piece.tokens) for piece in pieces),
    )
