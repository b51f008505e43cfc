"""Running a job outside the service, as calibration and the benchmarks do."""

from dataclasses import dataclass, field

from gpu_worker.protocol.training import Phase


@dataclass
class MemoryHooks:
    notes: list[str] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    checkpoint: bytes | None = field(default=None, repr=False)

    def progress(self, phase: Phase, fraction: float, loss: float | None = None) -> None:
        if loss is not None:
            self.losses.append(loss)

    def note(self, message: str) -> None:
        self.notes.append(message)

    def save_checkpoint(self, state: bytes) -> None:
        self.checkpoint = state

    def load_checkpoint(self) -> bytes | None:
        return self.checkpoint
