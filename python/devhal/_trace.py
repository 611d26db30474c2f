"""The timeline."""

from __future__ import annotations

import os
import warnings
from numbers import Integral

from devhal import _core


class trace:
    """A `with` block that records what all streams and threads do, for Perfetto.

    At its end it waits for the queued work and writes the file. If an exception or Ctrl-C ends
    the block, it writes what is complete without waiting. Only one trace can be on at a time.

    Args:
        path: The file to write, in the Chrome trace format.
        limit: The most memory for events, in bytes or as "32MiB", which is the default. Later
            events are dropped, with a `RuntimeWarning`. Writing the file briefly takes about ten
            times the events' memory.
    """

    def __init__(self, path: str | os.PathLike[str], *, limit: int | str | None = None) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            raise TypeError(f"trace: path must be a file's name, not {type(path).__name__}")
        if isinstance(limit, bool) or not isinstance(limit, (Integral, str, type(None))):
            raise TypeError(f"trace: limit must be an int or a str, not {type(limit).__name__}")
        self._path = os.fsencode(path)
        self._limit = None if limit is None else str(limit)
        self._recording: _core.Recording | None = None

    def __enter__(self) -> trace:
        self._recording = _core.Recording(self._path, self._limit)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._recording is None:
            return
        self._recording.stop(None if kind is None else 0)
        if self.dropped and kind is None:
            message = f"trace: {self.dropped} events were dropped; its summary() says why"
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    @property
    def dropped(self) -> int:
        """How many events are missing from the file."""
        return self._recording.dropped if self._recording else 0

    def summary(self) -> str:
        """Busy time per stream and per op, the overlap achieved and the longest stalls, as text.

        It lists the twelve ops that took longest in all, and the five longest stalls of streams
        and of the host. A stall that repeats at one source line is listed once. A source line is
        the innermost that is outside devhal, NumPy and the standard library. Raises `ValueError`
        until the `with` block has ended.
        """
        if self._recording is None or not self._recording.summary:
            raise ValueError("trace: there is no summary until the with block has ended")
        return self._recording.summary.decode(errors="backslashreplace")
