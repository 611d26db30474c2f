"""The current stream, and waiting for a whole device."""

from __future__ import annotations

from devhal import _core
from devhal._core import Context, Stream
from devhal._devices import resolve


def _require_stream_or_none(call: str, stream: object) -> None:
    if stream is not None and not isinstance(stream, Stream):
        raise TypeError(f"{call}: expected a Stream or None, not {type(stream).__name__}")


class StreamCtx:
    """Select a stream and its device in a `with` block. None selects nothing.

    If several tasks have entered one object by hand, as with an `ExitStack`, and a task that is
    none of them leaves it, the latest entry ends. Give each task its own `StreamCtx` to avoid that.
    """

    def __init__(self, ctx_stream: Stream | None) -> None:
        _require_stream_or_none("StreamCtx", ctx_stream)
        self.stream = ctx_stream

    def __enter__(self) -> None:
        _require_stream_or_none("StreamCtx", self.stream)
        if self.stream is not None:
            _core.enter_block(self, self.stream)

    def __exit__(self, *exception: object) -> None:
        _core.leave_block(self)


def current_stream(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> Stream:
    """The stream on which this thread or task runs a device's ops."""
    return _core.current_stream(resolve("current_stream", device_target, device))


def default_stream(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> Stream:
    """The stream on which a device's ops run unless another is selected."""
    return _core.default_stream(resolve("default_stream", device_target, device))


def communication_stream(
    device_target: Context | str | None = None, *, device: Context | str | None = None
) -> Stream:
    """One more stream that a device keeps for ever, for transfers beside its default stream."""
    return _core.communication_stream(resolve("communication_stream", device_target, device))


def set_cur_stream(stream: Stream | None) -> None:
    """Make a stream current on its device, for this thread or task. None does nothing."""
    _require_stream_or_none("set_cur_stream", stream)
    if stream is not None:
        _core.set_current_stream(stream)


def synchronize(
    device_target: Context | str | None = None,
    *,
    device: Context | str | None = None,
    timeout: float | None = None,
) -> None:
    """Wait for every stream of a device. After `timeout` seconds, raise TimeoutError."""
    _core.synchronize(resolve("synchronize", device_target, device), timeout)
