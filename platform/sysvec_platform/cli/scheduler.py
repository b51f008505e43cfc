"""Work that no request or job starts. Any number of schedulers may run at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog
from django.conf import settings
from django.db import connection

from apps.webhooks import sender
from apps.workflows.sweeper import sweep
from sysvec_platform.cli.setup import on_stop_signals

logger = structlog.get_logger(__name__)


def run_scheduler() -> None:
    stop = threading.Event()
    on_stop_signals(lambda *_: stop.set())
    with scheduling(stop):
        logger.info("Scheduler started")
        stop.wait()


@contextmanager
def scheduling(stop: threading.Event) -> Iterator[None]:
    with (
        repeating(sweep, seconds=min(2.0, settings.LEASE_SECONDS / 4), stop=stop),
        repeating(partial(sender.run, stop), seconds=1.0, stop=stop),
    ):
        yield


@contextmanager
def repeating(
    work: Callable[[], object], *, seconds: float, stop: threading.Event
) -> Iterator[None]:
    """Call `work` in a thread, pausing `seconds` between calls, until the block ends."""

    def loop() -> None:
        while not stop.is_set():
            try:
                work()
            except Exception:  # it must outlive an outage of the database, broker or store
                logger.exception("Background work failed")
            finally:
                connection.close()
            stop.wait(seconds)

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(timeout=5)
