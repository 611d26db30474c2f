"""Groups of tensors that have their own statistics and limit, and can sleep."""

from __future__ import annotations

import os
from numbers import Real
from typing import NoReturn

from devhal import _core
from devhal._memory import totals_of
from devhal._settings import as_text


class PluggableAllocator:
    """Two functions of a shared library, which a `MemPool` calls once for each tensor.

        void* alloc_fn(size_t bytes, int device_id, void* stream);
        void free_fn(void* pointer, size_t bytes, void* stream);

    The memory must be aligned to 16 bytes and ready for any stream; null raises OutOfMemoryError.
    It is freed when its queued uses are complete, on any thread. Both functions run with the device
    current, get the native handle of its default stream, and must not call devhal.

    The allocator serves accelerators, and serves a CPU if the current device is a CPU when the pool
    makes its first tensor there. OpenCL refuses it. The memory counts in the device's statistics
    and limit, and a pool that has an allocator cannot sleep. PyTorch's and CuPy's tensors count in
    such a pool, but their memory comes from the device's pool.

    `path_to_so_file` is MindSpore's name for `path`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        alloc_fn_name: str | None = None,
        free_fn_name: str | None = None,
        *,
        path_to_so_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if path is not None and path_to_so_file is not None:
            raise TypeError("PluggableAllocator: give path or path_to_so_file, not both")
        path = path_to_so_file if path is None else path
        if not isinstance(path, (str, bytes, os.PathLike)):
            raise TypeError(
                f"PluggableAllocator: path must be a file's name, not {type(path).__name__}"
            )
        self._allocator = _core.Allocator(
            os.fsencode(path),
            _name("PluggableAllocator", "alloc_fn_name", alloc_fn_name),
            _name("PluggableAllocator", "free_fn_name", free_fn_name),
        )

    @property
    def alloc_fn_ptr(self) -> int:
        """The address of the function that allocates."""
        return self._allocator.allocate

    @property
    def free_fn_ptr(self) -> int:
        """The address of the function that frees."""
        return self._allocator.free


def _name(call: str, key: str, value: object) -> str:
    if value is None:
        raise TypeError(f"{call}: {key} must be a str, not None")
    return as_text(call, key, value, (str,))


class MemPool:
    """A group of tensors, on any devices: those that are made under `use_mem_pool`.

    They are ordinary tensors, count in their device's statistics too, and may outlive the pool.
    They share pages with other tensors while they total under 1 MiB, and the rest get pages that
    hold nothing else.

    Args:
        allocator: Where its memory comes from, in place of the device's pool.
        name: For messages, snapshots and the viewer. By default "pool 1", and so on.
        limit: The most that its live tensors may hold: bytes, or text such as "2GiB".
    """

    def __init__(
        self,
        allocator: PluggableAllocator | None = None,
        *,
        name: str | None = None,
        limit: float | str | None = None,
    ) -> None:
        if allocator is not None and not isinstance(allocator, PluggableAllocator):
            raise TypeError(
                f"MemPool: allocator must be a PluggableAllocator, not {type(allocator).__name__}; "
                "give a name as name="
            )
        self._allocator = allocator
        self._limit = (
            None
            if limit is None
            else _core.parse_size("MemPool: limit", as_text("MemPool", "limit", limit, (Real, str)))
        )
        self._pool = _core.Pool(
            allocator._allocator if allocator else None,
            "" if name is None else _name("MemPool", "name", name),
            self._limit,
        )

    @property
    def allocator(self) -> PluggableAllocator | None:
        """The allocator that the pool was given, or None."""
        return self._allocator

    @property
    def name(self) -> str:
        """What messages, snapshots and the viewer call it."""
        return self._pool.name

    @property
    def limit(self) -> int | None:
        """The most bytes that the pool's live tensors may hold, or None."""
        return self._limit

    @property
    def is_asleep(self) -> bool:
        """True from `sleep` until `wake`."""
        return self._pool.is_asleep

    def memory_stats(self) -> dict[str, int]:
        """Its own statistics over all devices, under the keys of `devhal.memory_stats`.

        Memory that it frees is the device's at once, so it reserves what it has allocated. Both are
        0 while it sleeps.
        """
        return totals_of(self._pool.memory_stats())

    def reset_peak_memory_stats(self) -> None:
        """Set its peaks to the current values."""
        self._pool.reset_peaks()

    def sleep(self, keep: bool = False) -> None:
        """Wait for the queued uses of its tensors, and give their pages to the system.

        Until `wake`, using one of them, replaying a graph that has one, or making another raises
        DeviceError. They may be dropped, and count in no statistics. The pages of the pool's first
        MiB are shared with other tensors, so they stay reserved. A second call does nothing.

        With `keep`, the contents are saved until `wake` or the pool's end; on CPU, 1 MiB or more
        takes a file descriptor. Otherwise reading a tensor raises until it has been overwritten.

        NumPy views and other libraries' tensors are not checked. On CPU they read zeros during the
        sleep, and without `keep` after it too. If the pool has held another library's GPU tensors,
        the call waits for their whole device.

        It raises during a capture or an `access`, while an accelerator's tensor is exported, and
        where pages cannot move. If it raises, the pool is still awake, with nothing lost.
        """
        self._pool.sleep(keep)

    def wake(self) -> None:
        """Map new pages at the same addresses, so that graphs and pointers are valid again.

        If this raises, as for lack of memory, the pool is still asleep, with nothing lost. It does
        nothing if the pool is awake. A forked child can wake its own copy of a pool of CPU tensors.
        """
        self._pool.wake()

    def __repr__(self) -> str:
        return f"<MemPool {self.name!r}{', asleep' if self.is_asleep else ''}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle or copy a MemPool; make another where it is needed")


class use_mem_pool:
    """Have this thread's or task's new tensors come from `pool`, in a `with` block.

    A task that is started in the block keeps the pool, and a new thread does not. A tensor that
    grows is charged to the pool that it was made in, wherever `commit` is called.

    Under `install_allocator`, PyTorch's and CuPy's tensors join too, but only in the thread or task
    that entered the block. NumPy's arrays, imports and shared tensors never join. Nor does host
    data that is copied during a capture, since no replay could write it again.
    """

    def __init__(self, pool: MemPool) -> None:
        if not isinstance(pool, MemPool):
            raise TypeError(f"use_mem_pool: expected a MemPool, not {type(pool).__name__}")
        self._pool = pool

    def __enter__(self) -> MemPool:
        self._pool._pool.enter(self)
        return self._pool

    def __exit__(self, *exception: object) -> None:
        _core.leave_block(self)
