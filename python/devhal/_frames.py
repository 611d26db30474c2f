"""Bounds the memory that the tracebacks of unreported failures keep alive.

The frames of a launched function that raised hold its arguments, until a wait reports the failure.
Past a bound, or when memory runs out, they lose their local variables. The exception and the lines
of its traceback stay.
"""

import gc
import traceback
import weakref

_MOST_BYTES = 64 << 20
_LEAST_BYTES = 64 << 10  # For whatever else the frames hold.


class Frames:
    """Lives until its exception is reported."""

    kept: "weakref.WeakSet[Frames]" = weakref.WeakSet()
    kept_bytes = 0

    def __init__(self, exception: BaseException, nbytes: int) -> None:
        self._exception = exception
        self._bytes = max(nbytes, _LEAST_BYTES)
        Frames.kept_bytes += self._bytes
        Frames.kept.add(self)
        if Frames.kept_bytes > _MOST_BYTES:
            self.clear()

    def __del__(self) -> None:
        type(self).kept_bytes -= self._bytes

    def clear(self) -> None:
        Frames.kept.discard(self)
        Frames.kept_bytes -= self._bytes
        self._bytes = 0
        waiting: list[BaseException | None] = [self._exception]
        seen = set()
        while waiting:
            if (exception := waiting.pop()) is not None and id(exception) not in seen:
                seen.add(id(exception))
                traceback.clear_frames(exception.__traceback__)
                waiting += [exception.__cause__, exception.__context__]


def collect_garbage() -> None:
    """Frees all that it can, before an allocation fails."""
    for frames in list(Frames.kept):
        frames.clear()
    gc.collect()
