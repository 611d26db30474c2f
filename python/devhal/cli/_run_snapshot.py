"""The flag `--snapshot` of `devhal run`."""

from __future__ import annotations

import atexit
import os
import shlex
import sys

import devhal
from devhal.cli._terminal import printable


def record(path: str) -> None:
    """Record from now on, and write a snapshot at exit or when memory runs out."""
    path = os.path.abspath(path)
    if not os.access(path if os.path.exists(path) else os.path.dirname(path), os.W_OK):
        raise ValueError(f"cannot write the snapshot {path!r}: no such folder, or no permission")
    devhal.configure(oom_snapshot=path)
    atexit.register(_finish, path.replace("{pid}", str(os.getpid())), os.getpid())


def _finish(path: str, process: int) -> None:
    if os.getpid() != process:
        return
    # If running out ended the program, the snapshot of that moment is the one to keep.
    ran_out = isinstance(getattr(sys, "last_value", None), MemoryError)
    try:
        if not (ran_out and (devhal.last_error() or "").endswith(f"\nsnapshot: {path}")):
            devhal.memory_snapshot(path)
        message = f"wrote a snapshot; see it with: devhal view {shlex.quote(path)}"
    except (ValueError, MemoryError) as error:
        message = str(error)
    print(f"devhal run: {printable(message)}", file=sys.stderr)
