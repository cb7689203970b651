"""Two calls into the C library, on systems that have them."""

from __future__ import annotations

import functools
from typing import Any


@functools.cache
def _function(name: str) -> Any:
    try:
        import ctypes  # Small builds of Python leave it out.

        return getattr(ctypes.CDLL(None), name)
    except (ImportError, OSError, AttributeError, TypeError):
        return None


def clock_state() -> int:
    """What adjtimex(2) returns, or -1."""
    adjtimex = _function("adjtimex")
    if adjtimex is None:
        return -1
    import ctypes

    return int(adjtimex(ctypes.create_string_buffer(512)))  # All zeros asks, and changes nothing.


def return_free_memory() -> None:
    malloc_trim = _function("malloc_trim")
    if malloc_trim is not None:
        malloc_trim(0)
