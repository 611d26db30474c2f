"""Our pool under NumPy's arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from devhal import _core


@contextmanager
def numpy_allocator() -> Iterator[None]:
    """Put the NumPy arrays that this thread or task makes in the block into the pool of cpu(0).

    They count in its statistics and against its limit, and may outlive the block. Arrays of under
    1 KiB stay in NumPy's own cache.
    """
    previous = _core.set_numpy_handler(_core.numpy_handler())
    try:
        yield
    finally:
        _core.set_numpy_handler(previous)
