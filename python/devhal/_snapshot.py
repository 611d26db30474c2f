"""Snapshots of the memory pools."""

from __future__ import annotations

import json
import os
from typing import Any, overload

from devhal import _core
from devhal._core import Context


@overload
def memory_snapshot(
    path: None = None, *, device: Context | str | None = None
) -> dict[str, Any]: ...
@overload
def memory_snapshot(
    path: str | os.PathLike[str], *, device: Context | str | None = None
) -> None: ...
def memory_snapshot(
    path: str | os.PathLike[str] | None = None, *, device: Context | str | None = None
) -> dict[str, Any] | None:
    """The live blocks and reserved segments of every open device, or of `device` alone.

    After `configure(memory_history=True)` it also has each block's call site, and the latest
    allocations and frees. The snapshot is returned as a dict. With a `path` it is instead written
    to that file, which only its owner can read, for `devhal view` and `devhal replay`.

    The call opens no device, and does not wait for queued work.
    """
    only = None if device is None else _core.as_device("memory_snapshot", device)
    if path is None:
        snapshot: dict[str, Any] = json.loads(_core.memory_snapshot(only))
        return snapshot
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(
            f"memory_snapshot: path must be a file's name, not {type(path).__name__}; "
            "give a device as device="
        )
    _core.save_memory_snapshot(os.fsencode(path), only)
    return None
