"""MindSpore's older way to choose the device."""

from __future__ import annotations

import contextvars
from typing import Final, Literal, overload

from devhal import _core
from devhal._core import Context
from devhal._devices import get_current_device, set_device

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context"]

#: A `mode` for `set_context`, which has no effect on how ops run.
GRAPH_MODE: Final = 0
#: The default `mode`.
PYNATIVE_MODE: Final = 1

_mode: int = PYNATIVE_MODE


def set_context(
    *,
    device_target: Context | str | None = None,
    device_id: int | None = None,
    mode: Literal[0, 1] | None = None,
) -> None:
    """Set the default device; what is left out stays as it is.

    `mode` is only kept for `get_context`. In both modes, every op is queued when it is called.
    """
    global _mode
    if mode not in (None, GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"set_context: mode must be GRAPH_MODE or PYNATIVE_MODE, not {mode!r}")
    if device_target is not None or device_id is not None:
        current = contextvars.Context().run(get_current_device)  # The default, outside any `with`.
        target = current.device_target if device_target is None else device_target
        keeps_id = device_id is None and not _core.has_id(target)
        set_device(target, current.device_id if keeps_id else device_id)
    if mode is not None:
        _mode = int(mode)


@overload
def get_context(attr_key: Literal["device_target"]) -> str: ...
@overload
def get_context(attr_key: Literal["device_id", "mode"]) -> int: ...
def get_context(attr_key: str) -> str | int:
    """The current "device_target" or "device_id", or the "mode" that was last set."""
    values: dict[str, str | int] = {**get_current_device()._asdict(), "mode": _mode}
    if not isinstance(attr_key, str) or attr_key not in values:
        raise ValueError(f"get_context: {attr_key!r} is not 'device_target', 'device_id' or 'mode'")
    return values[attr_key]
