"""The worker processes of `up`, which end when it does, however it ends.

Each reads a pipe that only `up` can write to. The kernel closes it when `up` dies.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress


class Child:
    """One `sysvec-server` command. It keeps the file `lock` open for as long as it lives."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], lock: int) -> None:
        self.name = arguments[0]
        # -P keeps the working directory, which may hold a folder named `apps`, off the path.
        self._command = [sys.executable, "-P", "-m", __name__, *arguments]
        self._environment = environment
        self._lock = lock
        self.start()

    def start(self) -> None:
        self.started = time.monotonic()
        self._process = subprocess.Popen(
            self._command,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            pass_fds=[self._lock],
            start_new_session=True,  # Ctrl-C reaches only `up`, which stops things in order
        )

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def end(self, *, deadline: float) -> None:
        """Wait for it until `deadline` on the monotonic clock, then kill it."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(max(0.0, deadline - time.monotonic()))
        self._process.kill()
        self._process.communicate()


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    from sysvec_platform.cli import main

    threading.Thread(target=_die_with_parent, daemon=True).start()
    main()
