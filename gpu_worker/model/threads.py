"""Keeping torch's CPU threads to the one thread that runs the model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


def on_passing_thread(work: Callable[[], T]) -> T:
    """Do occasional tensor work, such as loading, on a thread that then ends.

    OpenMP keeps a team of threads for every live thread that has used it. With more of those
    than cores they sleep between operations, which slows the model's every step.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
