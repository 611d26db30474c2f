"""The state of the op cache."""

from __future__ import annotations

from typing import NamedTuple

from devhal import _core


class OpCacheInfo(NamedTuple):
    """How many plans the op cache holds and may hold, and what it has done so far.

    Attributes:
        size: The plans that the cache holds.
        capacity: The setting `max_opqueue_num`.
        hits: Lookups that found a plan.
        misses: Lookups that had to make one.
        evictions: Plans that were dropped to stay within the capacity.
    """

    size: int
    capacity: int
    hits: int
    misses: int
    evictions: int


def op_cache_info() -> OpCacheInfo:
    """The state of the process's cache of prepared ops, which `max_opqueue_num` bounds.

    The cache holds plans of about 350 bytes each: the result's shape and the loops of a broadcast,
    for elementwise ops, assignments and batched matmuls; and on Ascend and OpenCL the size of each
    kernel's workspace. An op with nothing to work out, such as `a + b` with equal shapes on CPU or
    CUDA, does not use it. CUDA's compiled kernels do not depend on shapes, and are not counted.

    The least recently used plan is evicted first. Queued work has its own copy of its plan.
    """
    return OpCacheInfo(*_core.op_cache_info())
