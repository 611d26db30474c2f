"""MindSpore's older way to choose the device."""

from __future__ import annotations

import contextvars

from devhal._devices import get_current_device, set_device

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context"]

GRAPH_MODE = 0
PYNATIVE_MODE = 1


def set_context(
    *, device_target: str | None = None, device_id: int | None = None, mode: int | None = None
) -> None:
    """Set the default device; what is left out stays as it is.

    `mode` has no effect, since there are no graphs: every op is queued when it is called.
    """
    if mode not in (None, GRAPH_MODE, PYNATIVE_MODE):
        raise ValueError(f"set_context: mode must be GRAPH_MODE or PYNATIVE_MODE, not {mode!r}")
    if device_target is None and device_id is None:
        return
    current = contextvars.Context().run(get_current_device)  # The default, outside any `with`.
    target = current.device_target if device_target is None else device_target
    set_device(target, current.device_id if device_id is None else device_id)


def get_context(attr_key: str) -> str | int:
    """The current "device_target" or "device_id"."""
    current = get_current_device()
    if attr_key not in current._fields:
        raise ValueError(f"get_context: {attr_key!r} is not 'device_target' or 'device_id'")
    return current[current._fields.index(attr_key)]
