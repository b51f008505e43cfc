"""Keeping freed memory in the process, for the next pass to use."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_KEPT_BYTES = 2**31 - 1


def keep_freed_memory() -> None:
    """Otherwise glibc returns each large tensor to the kernel, and the next faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_TRIM_THRESHOLD, _KEPT_BYTES), (_MMAP_MAX, 0), (_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
