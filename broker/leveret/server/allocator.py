"""Two requests to glibc's allocator. Elsewhere they do nothing."""

import ctypes
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
KEPT_BYTES = 32 * 1024 * 1024


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_large_blocks() -> None:
    """By default each large body gets fresh pages from the kernel, which halves their rate."""
    if libc := _glibc():
        libc.mallopt(_MMAP_THRESHOLD, KEPT_BYTES)
        libc.mallopt(_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(_ARENA_MAX, 1)


def return_freed_memory() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)
