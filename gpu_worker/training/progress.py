"""Telling the job's owner how far it is, and timing its phases."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from gpu_worker.protocol.training import JobHooks, Phase

_SPANS: dict[Phase, tuple[float, float]] = {
    "loading": (0.0, 0.02),
    "questions": (0.02, 0.12),
    "teacher": (0.12, 0.3),
    "fit": (0.3, 0.8),
    "report": (0.8, 0.9),
    "audit": (0.9, 1.0),
}
_TYPICAL_PASSES = 80  # of a phase whose length is not known beforehand


class Progress:
    def __init__(self, hooks: JobHooks) -> None:
        self.hooks = hooks
        self.seconds: dict[str, float] = defaultdict(float)
        self._phase: Phase = "loading"
        self._passes = 0
        self._fraction = 0.0

    @contextmanager
    def phase(self, phase: Phase) -> Iterator[None]:
        self._phase, self._passes = phase, 0
        started = time.monotonic()
        self._tell(0.0)
        yield
        self.seconds[phase] += time.monotonic() - started

    def on_pass(self) -> None:
        self._passes += 1
        self._tell(0.0 if self._phase == "fit" else self._passes / (self._passes + _TYPICAL_PASSES))

    def on_step(self, done: float, loss: float) -> None:
        self._tell(done, loss)

    def _tell(self, done: float, loss: float | None = None) -> None:
        start, end = _SPANS[self._phase]
        # Further rounds go back to earlier phases; the bar does not.
        self._fraction = max(self._fraction, start + done * (end - start))
        self.hooks.progress(self._phase, self._fraction, loss)
