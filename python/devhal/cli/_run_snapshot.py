"""The flag `--snapshot` of `devhal run`."""

from __future__ import annotations

import atexit
import os
import shlex
import sys

import devhal
from devhal import _core
from devhal.cli._terminal import printable


def record(path: str) -> None:
    """Record from now on, and write a snapshot at exit or when memory runs out."""
    path = os.path.abspath(path)
    try:
        _core.check_writable(os.fsencode(path))
    except ValueError as error:
        raise ValueError(f"cannot write the snapshot {path!r}: {error}") from None
    devhal.configure(oom_snapshot=path)
    # Only the last {pid} is replaced, as in `oom_snapshot`, so that both name the same file.
    atexit.register(_finish, str(os.getpid()).join(path.rsplit("{pid}", 1)), os.getpid())


def _ended_by_running_out(path: str) -> bool:
    """Whether the uncaught error, or its cause, wrote this file. It may have come from a worker."""
    error = getattr(sys, "last_value", None)
    causes = (error, getattr(error, "__cause__", None))
    texts = [str(each) for each in causes if isinstance(each, MemoryError | RuntimeError)]
    if any(isinstance(each, MemoryError) for each in causes):
        texts.append(devhal.last_error() or "")  # NumPy's error has its own text.
    return any(f"\nsnapshot: {printable(path)}\n" in f"{text}\n" for text in texts)


def _finish(path: str, process: int) -> None:
    if os.getpid() != process:
        return
    try:
        if not _ended_by_running_out(path):
            devhal.memory_snapshot(path)
        message = f"wrote a snapshot; see it with: devhal view {shlex.quote(path)}"
    except (ValueError, MemoryError) as error:
        message = str(error)
    print(f"devhal run: {printable(message)}", file=sys.stderr)
