"""Choosing the tokens of each step: running answers first, then pieces of new prompts."""

import random
from collections import Counter, deque
from dataclasses import dataclass, field

from gpu_worker.serving.engine import Generation
from gpu_worker.serving.transformers_engine.blocks import (
    BLOCK_TOKENS,
    BlockPool,
    block_key,
    blocks_for,
)


class Answer:
    def __init__(self, generation: Generation) -> None:
        self.generation = generation
        self.tokens = list(generation.prompt)
        self.counts: Counter[int] = Counter()  # of the tokens written
        self.random = random.Random(generation.seed)
        self.cached = 0  # tokens whose keys and values are in `blocks`
        self.blocks: list[int] = []
        self._keys = [generation.cache_salt.encode()]

    @property
    def pending(self) -> int:
        return len(self.tokens) - self.cached

    @property
    def written(self) -> int:
        return len(self.tokens) - len(self.generation.prompt)

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.counts[token] += 1

    def key(self, index: int) -> bytes:
        """The key of this answer's full block number `index`."""
        for known in range(len(self._keys) - 1, index + 1):
            tokens = self.tokens[known * BLOCK_TOKENS : (known + 1) * BLOCK_TOKENS]
            self._keys.append(block_key(self._keys[-1], tokens))
        return self._keys[index + 1]


@dataclass
class Step:
    counts: dict[Answer, int] = field(default_factory=dict)  # tokens to run
    new_blocks: list[int] = field(default_factory=list)


class Scheduler:
    def __init__(self, blocks: int, max_batch: int, step_tokens: int) -> None:
        self._pool = BlockPool(blocks)
        self._max_batch, self._step_tokens = max_batch, step_tokens
        self._waiting: deque[Answer] = deque()
        self._running: list[Answer] = []

    @property
    def idle(self) -> bool:
        return not (self._waiting or self._running)

    def add(self, answer: Answer) -> None:
        self._waiting.append(answer)

    def remove(self, answer: Answer) -> None:
        for answers in (self._running, self._waiting):
            if answer in answers:
                answers.remove(answer)
        self._release(answer)

    def schedule(self) -> Step:
        step = Step()
        self._grow_running(step)
        budget = self._step_tokens
        # Shortest first, so that a long prompt never keeps a stream waiting for a whole step.
        for answer in sorted(self._running, key=lambda answer: answer.pending):
            if budget:
                step.counts[answer] = min(answer.pending, budget)
                budget -= step.counts[answer]
        while budget and self._waiting and self._admit(answer := self._waiting[0], step):
            step.counts[answer] = min(answer.pending, budget)
            budget -= step.counts[answer]
        return step

    def record(self, step: Step) -> None:
        """Note that the step has run, and offer the blocks that it filled to later prompts."""
        for answer, count in step.counts.items():
            before, answer.cached = answer.cached, answer.cached + count
            for index in range(before // BLOCK_TOKENS, answer.cached // BLOCK_TOKENS):
                self._pool.publish(answer.blocks[index], answer.key(index))

    def _grow_running(self, step: Step) -> None:
        """When the cache is full, the newest answers give way and are computed again later."""
        grown = 0
        while grown < len(self._running):
            if self._allocate(self._running[grown], step):
                grown += 1
            else:
                self._waiting.appendleft(self._running.pop())
                self._release(self._waiting[0])

    def _admit(self, answer: Answer, step: Step) -> bool:
        if len(self._running) == self._max_batch:
            return False
        # The last token always runs, as its logits are needed.
        for index in range((len(answer.tokens) - 1) // BLOCK_TOKENS):
            if (block := self._pool.share(answer.key(index))) is None:
                break
            answer.blocks.append(block)
            answer.cached += BLOCK_TOKENS
        if not self._allocate(answer, step):
            self._release(answer)
            return False
        self._running.append(self._waiting.popleft())
        return True

    def _allocate(self, answer: Answer, step: Step) -> bool:
        missing = blocks_for(len(answer.tokens)) - len(answer.blocks)
        if missing > self._pool.available:
            return False
        blocks = [self._pool.take() for _ in range(missing)]
        answer.blocks += blocks
        step.new_blocks += blocks
        return True

    def _release(self, answer: Answer) -> None:
        self._pool.release(answer.blocks)
        answer.blocks, answer.cached = [], 0
