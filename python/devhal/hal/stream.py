"""MindSpore's `hal.stream`: streams, and the choice of the current one."""

from devhal._core import Stream
from devhal._streams import (
    StreamCtx,
    communication_stream,
    current_stream,
    default_stream,
    set_cur_stream,
    synchronize,
)

__all__ = [
    "Stream",
    "StreamCtx",
    "communication_stream",
    "current_stream",
    "default_stream",
    "set_cur_stream",
    "synchronize",
]
