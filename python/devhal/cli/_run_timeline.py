"""The flag `--trace` of `devhal run`, for a timeline."""

from __future__ import annotations

import atexit
import os
import sys

from devhal import _core, _exit
from devhal.cli._terminal import printable


def record(path: str, limit: str | None) -> None:
    """Trace from now on; at exit, write the file and print its summary."""
    atexit.register(_finish, _core.Recording(os.fsencode(path), limit), path, os.getpid())


def _finish(recording: _core.Recording, path: str, process: int) -> None:
    if os.getpid() != process:
        return
    try:
        recording.stop(0 if _exit.is_abrupt() else None)
        outcome = f"wrote a timeline; open {path} in Perfetto"
    except (ValueError, MemoryError) as error:
        outcome = str(error)
    except KeyboardInterrupt:
        _exit.note_uncaught_exception()
        outcome = f"interrupted; {path} has the work that was complete"
    summary = recording.summary.decode(errors="backslashreplace")
    for line in (*summary.split("\n"), f"devhal run: {outcome}"):
        print(printable(line), file=sys.stderr)
