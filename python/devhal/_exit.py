"""Drains the queues while the interpreter can still run launched functions."""

import atexit
import contextlib
import sys
import threading

from devhal import _core


def _ends_by_exception() -> bool:
    # Python keeps the traceback of an uncaught exception here. So do consoles, debuggers and test
    # runners, but theirs were caught by some frame.
    traceback = getattr(sys, "last_traceback", None)
    return traceback is not None and traceback.tb_frame.f_back is None and not hasattr(sys, "ps1")


class _Exit:
    """Python drops its exit handlers once all have run, so this also drains what they queue."""

    drained = False
    failed = False

    def __call__(self) -> None:
        self.drained = _core.prepare_exit(abrupt=is_abrupt())

    def __del__(self) -> None:
        if self.drained:
            _core.prepare_exit(abrupt=False)


def is_abrupt() -> bool:
    """Whether the exit that is under way should not wait for queued work."""
    return _Exit.failed or _ends_by_exception()


def note_uncaught_exception() -> None:
    """For a runner that catches a program's exception and reports it in Python's place."""
    _Exit.failed = True


def drain() -> None:
    """Runs the queued work. It reports no failure, since a later exit handler may yet wait."""
    if not is_abrupt() and not _core.drain_for_exit():
        _Exit.failed = True


def install() -> None:
    atexit.register(_Exit())
    # Exit handlers run in reverse. One that is added as Python begins to join its threads thus runs
    # after the threads, and before the handlers that remove what queued work may need.
    with contextlib.suppress(RuntimeError):  # Python has begun that already.
        threading._register_atexit(atexit.register, drain)  # type: ignore[attr-defined]
