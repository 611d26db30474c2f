"""Bounds the memory that the exceptions of unreported failures keep alive.

The frames of a launched function that raised hold its arguments, until a wait reports the failure.
Past a bound, or when memory runs out, they lose their local variables; the exception and the lines
of its traceback stay. An exception that still holds an argument then is given up as a last resort.
"""

import builtins
import contextlib
import gc
import inspect
import traceback
import weakref
from collections.abc import Iterator, Sequence
from typing import ClassVar

_MOST_BYTES = 64 << 20
_LEAST_BYTES = 64 << 10  # For whatever else the frames hold.
_MOST_STUCK_BYTES = 256 << 20
_GROUP = getattr(builtins, "BaseExceptionGroup", ())
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def _chain(first: BaseException | None) -> Iterator[BaseException]:
    waiting, seen = [first], set()
    while waiting:
        if (exception := waiting.pop()) is not None and id(exception) not in seen:
            seen.add(id(exception))
            yield exception
            waiting += [exception.__cause__, exception.__context__]
            if isinstance(exception, _GROUP):
                waiting += exception.exceptions


class Frames:
    """Lives until its exception is reported."""

    kept: ClassVar["weakref.WeakSet[Frames]"] = weakref.WeakSet()
    kept_bytes = 0
    # Those that have been cleared and may still hold their arguments, oldest first.
    cleared: ClassVar[list["weakref.ref[Frames]"]] = []

    def __init__(self, exception: BaseException, views: Sequence[object], nbytes: int) -> None:
        self.exception: BaseException | None = exception
        self._views = [weakref.ref(view) for view in views]
        self._bytes = self._counted = max(nbytes, _LEAST_BYTES)
        Frames.kept_bytes += self._counted
        Frames.give_up_stuck(beyond=_MOST_STUCK_BYTES)
        Frames.kept.add(self)
        if Frames.kept_bytes > _MOST_BYTES:
            self.clear()

    def __del__(self) -> None:
        type(self).kept_bytes -= self._counted

    def clear(self) -> None:
        Frames.kept.discard(self)
        Frames.kept_bytes -= self._counted
        self._counted = 0
        for exception in _chain(self.exception):
            if isinstance(exception, AttributeError):
                exception.obj = None
            for frame, _ in traceback.walk_tb(exception.__traceback__):
                # Clearing would close a generator that is only suspended.
                if not frame.f_code.co_flags & _SUSPENDS:
                    with contextlib.suppress(RuntimeError):  # It is still running.
                        frame.clear()
        Frames.cleared.append(weakref.ref(self))

    @staticmethod
    def give_up_stuck(beyond: int) -> None:
        """Drops the newest exceptions that still hold arguments, once those pass so many bytes."""
        cleared, Frames.cleared = Frames.cleared, []
        for reference in cleared:
            frames = reference()
            if frames is None or all(view() is None for view in frames._views):
                continue
            if beyond <= 0:
                frames.exception = None
            else:
                Frames.cleared.append(reference)
            beyond -= max(frames._bytes, _MOST_STUCK_BYTES // 64)  # This keeps the list short.


def collect_garbage() -> None:
    """Frees all that it can, before an allocation fails."""
    for frames in list(Frames.kept):
        frames.clear()
    gc.collect()
    if Frames.cleared:
        Frames.give_up_stuck(beyond=0)
        gc.collect()
