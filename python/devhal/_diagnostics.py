"""The state of the op cache."""

from __future__ import annotations

from typing import NamedTuple

from devhal import _core


class OpCacheInfo(NamedTuple):
    """How many plans the op cache holds and may hold, and what it has done so far."""

    size: int
    capacity: int
    hits: int
    misses: int
    evictions: int


def op_cache_info() -> OpCacheInfo:
    """The state of the process's cache of prepared ops, which `max_opqueue_num` bounds."""
    return OpCacheInfo(*_core.op_cache_info())
