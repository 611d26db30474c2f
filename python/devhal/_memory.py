"""Memory statistics. Values are bytes, and each function takes a target or a device."""

from __future__ import annotations

from typing import Any

from devhal import _core
from devhal._core import Context
from devhal._devices import numbered, resolve


def totals_of(stats: _core.MemoryStats) -> dict[str, int]:
    """Under MindSpore's keys."""
    return {
        "total_reserved_memory": stats.reserved,
        "total_allocated_memory": stats.allocated,
        "total_allocatd_memory": stats.allocated,
        "total_idle_memory": stats.idle,
        "total_eager_free_memory": stats.pending,
        "max_reserved_memory": stats.peak_reserved,
        "max_allocated_memory": stats.peak_allocated,
    }


def memory_stats(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> dict[str, Any]:
    """The pool's statistics, under MindSpore's keys. Empty until the device has been opened.

    `total_reserved_memory` is the sum of `total_allocated_memory`, `total_idle_memory` and
    `total_eager_free_memory`, which has been freed but is still used by queued work.
    `max_reserved_memory` and `max_allocated_memory` are the peaks. `common_mem_pool_stats` lists
    the stretches of memory that the pool holds.
    """
    chosen = resolve("memory_stats", device_target, device)
    stats = _core.memory_stats(chosen)
    if stats.page_size == 0:
        return {}

    def pool(segments: list[tuple[int, int]]) -> dict[str, Any]:
        return {
            "block_unit_size": stats.page_size,
            "block_counts": len(segments),
            "blocks_info": {
                address: {"block_stream_id": 0, "block_memory_size": size}
                for address, size in segments
            },
        }

    common = pool(_core.memory_segments(chosen))
    return {
        **totals_of(stats),
        "common_mem_pool_stats": common,
        "commom_mem_pool_stats": common,
        "persistent_mem_pool_stats": pool([]),
    }


def memory_summary(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> str:
    """The pool's statistics as a table."""
    return _core.memory_summary(resolve("memory_summary", device_target, device))


def memory_allocated(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> int:
    """The bytes in a device's live blocks, each rounded up to a multiple of 512."""
    return _core.memory_stats(resolve("memory_allocated", device_target, device)).allocated


def memory_reserved(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> int:
    """The bytes that a device's pool holds. On CPU they are resident once they are written."""
    return _core.memory_stats(resolve("memory_reserved", device_target, device)).reserved


def max_memory_allocated(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> int:
    """The peak of `memory_allocated` since the last reset."""
    return _core.memory_stats(resolve("max_memory_allocated", device_target, device)).peak_allocated


def max_memory_reserved(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> int:
    """The peak of `memory_reserved` since the last reset."""
    return _core.memory_stats(resolve("max_memory_reserved", device_target, device)).peak_reserved


def reset_max_memory_allocated(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> None:
    """Set the peak of `memory_allocated` to its current value."""
    _core.reset_peak_allocated(resolve("reset_max_memory_allocated", device_target, device))


def reset_max_memory_reserved(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> None:
    """Set the peak of `memory_reserved` to its current value."""
    _core.reset_peak_reserved(resolve("reset_max_memory_reserved", device_target, device))


def reset_peak_memory_stats(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> None:
    """Set both peaks to their current values."""
    chosen = resolve("reset_peak_memory_stats", device_target, device)
    _core.reset_peak_allocated(chosen)
    _core.reset_peak_reserved(chosen)


def empty_cache(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> None:
    """Return every idle page to the system, including those between live blocks.

    It waits for built-in ops that still use freed memory, but never for a launched function, for
    native work, or for ops that are queued behind either; call `synchronize` first to release their
    memory too. An accelerator's stream whose `native_handle` has been taken may always hold native
    work, and the driver may stall the call until the device is idle.
    """
    resolve("empty_cache", device_target, device).empty_cache()


def memory_info(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> tuple[int, int]:
    """A device's free and total memory, as its driver sees them. It opens the device."""
    return _core.memory_info(resolve("memory_info", device_target, device))


def gpu_memory_info(device_id: int | Context | str = 0) -> tuple[int, int]:
    """A CUDA device's free and total memory. It opens the device."""
    return _core.memory_info(numbered("gpu_memory_info", device_id, "GPU"))
