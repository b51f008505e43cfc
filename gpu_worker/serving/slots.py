"""Which artifact is in which slot of the bank: loading on demand, and eviction."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial

from gpu_worker.model.artifact import Artifact
from gpu_worker.model.steering import Steering
from gpu_worker.model.threads import on_passing_thread
from gpu_worker.protocol.errors import ArtifactError
from gpu_worker.serving import metrics
from gpu_worker.serving.bank import UNSTEERED
from gpu_worker.serving.engine import Engine, model_config
from gpu_worker.serving.options import WorkerOptions
from gpu_worker.store import ArtifactStore

_READERS = 8
# Far above any trained weight. A NaN left in vLLM's cache would spoil the block's next user.
_MAX_WEIGHT = 1e7


@dataclass
class _Resident:
    slot: int
    loading: asyncio.Task[None]
    users: int = 0


class SlotTable:
    def __init__(self, engine: Engine, store: ArtifactStore, options: WorkerOptions) -> None:
        self._engine, self._store, self._model = engine, store, options.model
        self._config = model_config(options.model)
        self._free = list(range(options.bank_slots, UNSTEERED, -1))
        self._residents: OrderedDict[str, _Resident] = OrderedDict()  # least recently used first
        # With no more holders than slots, one slot is always free or idle, and nobody starves.
        self._holders = asyncio.Semaphore(options.bank_slots)
        # Threads of its own, so that a slow store delays only the requests that wait for it.
        self._readers = ThreadPoolExecutor(_READERS, "artifact-reader")

    @asynccontextmanager
    async def hold(self, digest: str | None) -> AsyncIterator[int]:
        """The slot that holds an artifact, which stays there until the block ends."""
        if digest is None:
            yield UNSTEERED
            return
        async with self._holders:
            resident = self._residents.get(digest) or self._admit(digest)
            self._residents.move_to_end(digest)
            resident.users += 1
            try:
                # Others may be waiting for the same load.
                await asyncio.shield(resident.loading)
                yield resident.slot
            finally:
                resident.users -= 1
                if not resident.users and not _succeeded(resident.loading):
                    resident.loading.cancel()
                    self._free.append(self._residents.pop(digest).slot)
                metrics.RESIDENT_ARTIFACTS.set(len(self._residents))

    def _admit(self, digest: str) -> _Resident:
        if self._free:
            slot = self._free.pop()
        else:
            idle = next(key for key, resident in self._residents.items() if not resident.users)
            slot = self._residents.pop(idle).slot
            metrics.EVICTIONS.inc()
        self._residents[digest] = _Resident(slot, asyncio.create_task(self._load(digest, slot)))
        return self._residents[digest]

    async def _load(self, digest: str, slot: int) -> None:
        with metrics.LOAD_SECONDS.time():
            loop = asyncio.get_running_loop()
            read = partial(self._read, digest)
            steering = await loop.run_in_executor(self._readers, on_passing_thread, read)
            await self._engine.load(slot, steering)

    def _read(self, digest: str) -> Steering:
        steering = Artifact.from_bytes(self._store.get(digest), self._model).steering
        layers = range(self._config["num_hidden_layers"])
        if steering.v.shape[-1] != self._config["hidden_size"] or set(steering.layers) - {*layers}:
            raise ArtifactError(f"The artifact {digest} does not fit the model's layers.")
        if any(
            (weight.abs() > _MAX_WEIGHT).any() for weight in (steering.v, steering.a, steering.b)
        ):
            raise ArtifactError(f"The artifact {digest} holds values that would overflow.")
        return steering


def _succeeded(task: asyncio.Task[None]) -> bool:
    return task.done() and not task.cancelled() and task.exception() is None
