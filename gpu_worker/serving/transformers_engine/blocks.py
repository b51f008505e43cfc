"""Bookkeeping for the KV cache: fixed-size blocks, shared between equal prefixes."""

import hashlib
from array import array
from collections import OrderedDict
from collections.abc import Sequence

BLOCK_TOKENS = 16


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


def block_key(previous: bytes, tokens: Sequence[int]) -> bytes:
    """Names a full block by all that decides its content. The chain starts with the salt."""
    return hashlib.sha256(previous + array("q", tokens).tobytes()).digest()


class BlockPool:
    def __init__(self, count: int) -> None:
        self._users = [0] * count
        self._empty = list(reversed(range(count)))
        self._idle: OrderedDict[int, None] = OrderedDict()  # cached, least recently used first
        self._by_key: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}

    @property
    def available(self) -> int:
        return len(self._empty) + len(self._idle)

    def take(self) -> int:
        if self._empty:
            block = self._empty.pop()
        else:
            block, _ = self._idle.popitem(last=False)
            del self._by_key[self._keys.pop(block)]
        self._users[block] = 1
        return block

    def share(self, key: bytes) -> int | None:
        if (block := self._by_key.get(key)) is not None:
            self._users[block] += 1
            self._idle.pop(block, None)
        return block

    def publish(self, block: int, key: bytes) -> None:
        if key not in self._by_key:
            self._by_key[key], self._keys[block] = block, key

    def release(self, blocks: Sequence[int]) -> None:
        # Last first: a prefix is of use without its tail, but not the other way round.
        for block in reversed(blocks):
            self._users[block] -= 1
            if self._users[block]:
                continue
            if block in self._keys:
                self._idle[block] = None
            else:
                self._empty.append(block)
