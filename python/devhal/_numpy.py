"""Our pool under NumPy's arrays."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from devhal import _core

# Only the task that set a variable can reset it, which tells that task from all others.
_entered: ContextVar[None] = ContextVar("devhal.numpy_allocator")


@contextmanager
def numpy_allocator() -> Iterator[None]:
    """Put the NumPy arrays that this thread or task makes in the block into the pool of cpu(0).

    They count in its statistics and against its limit, and may outlive the block. Arrays of under
    1 KiB stay in NumPy's own cache. An array that `resize` grows in small steps gets up to a
    quarter more room than it asks for. The arrays belong to no stream; `from_dlpack` shares one
    with devhal's ops.

    At the limit, an allocation waits for memory that queued work still holds, and then raises
    MemoryError. In a launched function, which may not wait, it raises without waiting.

    The block may be left out of order or from another thread, as a generator's can be.
    """
    token = _entered.set(None)
    block = _core.enter_numpy_block()
    try:
        yield
    finally:
        try:
            _entered.reset(token)
        except ValueError:
            _core.leave_numpy_block(block, in_own_task=False)
        else:
            _core.leave_numpy_block(block, in_own_task=True)
