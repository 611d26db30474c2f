"""The memory pool's sizes, statistics and cache."""

from __future__ import annotations

import os
import re
from typing import Literal

from devhal import _core
from devhal._devices import properties_of
from devhal._mem_pool import MemPool, PluggableAllocator, use_mem_pool
from devhal._memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_summary,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
    reset_peak_memory_stats,
)

__all__ = [
    "MemPool",
    "PluggableAllocator",
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_replay",
    "memory_reserved",
    "memory_stats",
    "memory_summary",
    "reset_max_memory_allocated",
    "reset_max_memory_reserved",
    "reset_peak_memory_stats",
    "set_memory",
    "use_mem_pool",
]


def _in_binary_units(name: str, size: object) -> str:
    """MindSpore's "GB" is 2**30 bytes, where `configure` reads 10**9."""
    if not isinstance(size, str):
        raise TypeError(
            f"set_memory: {name} must be a str such as '2GB', not {type(size).__name__}"
        )
    return re.sub(r"(?i)([kmgt])b\s*$", r"\1iB", size)


def set_memory(
    init_size: str | None = None,
    increase_size: str | None = None,
    max_size: str | None = None,
    optimize_level: Literal["O0"] = "O0",
    huge_page_reserve_size: str = "0GB",
) -> None:
    """Size the pool of the current device. A size that is left out stays as it is.

    Sizes are text such as "2GB", where a GB is 2**30 bytes. Without the first two, the pool takes
    only what its tensors need.

    Args:
        init_size: What an empty pool takes from the driver at its next allocation.
        increase_size: The least that the pool grows by.
        max_size: The `memory_limit`, or the device's memory if that is less.
        optimize_level: Only "O0". The other level plans the memory of a compiled graph.
        huge_page_reserve_size: Only "0GB". The pool sets no huge pages aside.
    """
    if optimize_level != "O0":
        raise ValueError(
            f"set_memory: optimize_level {optimize_level!r:.80} has no counterpart, since devhal "
            "compiles no graphs; leave it out"
        )
    if _core.parse_limit(_in_binary_units("huge_page_reserve_size", huge_page_reserve_size)) != 0:
        raise ValueError(
            "set_memory: huge_page_reserve_size has no counterpart, since the pool sets no huge "
            "pages aside; leave it out"
        )
    device = _core.current_context()
    steps = {"init_size": init_size, "increase_size": increase_size}
    changes = [
        (key, _in_binary_units(key, size)) for key, size in steps.items() if size is not None
    ]
    if max_size is not None:
        limit = _in_binary_units("max_size", max_size)
        total = properties_of(device).total_memory  # 0 if only an open device tells.
        too_large = 0 < total < (_core.parse_limit(limit) or 0)
        changes.append(("memory_limit", "default" if too_large else limit))
    _core.configure(changes, device)


def memory_replay(file_path: str | os.PathLike[str]) -> None:
    """Allocate and free on the current device as MindSpore's `memory_block.csv` lists.

    Nothing is written to the blocks, and all are freed at the end. `max_memory_reserved()` then
    tells what the pool needed. Any other file that `devhal replay` takes will do too.
    """
    from devhal.cli._recordings import load  # Few programs need the readers.

    if not isinstance(file_path, (str, os.PathLike)):
        raise TypeError(
            f"memory_replay: file_path must be a file's name, not {type(file_path).__name__}"
        )
    device = load(file_path).main_device()
    live = {}
    try:
        for block, size in device.calls().tolist() if device else ():
            if size:
                live[block] = _core.empty(size, "uint8")
            else:
                del live[block]
    finally:
        live.clear()  # An exception's traceback would keep the blocks.
