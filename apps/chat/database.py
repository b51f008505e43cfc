"""Short turns at the database for requests that then stay open for a long time."""

import threading
from collections.abc import Callable
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.db import OperationalError, connection

T = TypeVar("T")

# A burst of chat requests queues here. In the connection pool it would time out, and take the
# rest of the API down with it.
_turns = threading.BoundedSemaphore(4)
_LONGEST_WAIT_SECONDS = 60


@sync_to_async
def in_database(work: Callable[[], T]) -> T:
    """Run `work`, then give up its connection, which Django would keep until the answer ends."""
    if not _turns.acquire(timeout=_LONGEST_WAIT_SECONDS):
        raise OperationalError("Too many chat requests are waiting for the database.")
    try:
        return work()
    finally:
        _turns.release()
        if not connection.in_atomic_block:
            connection.close()
