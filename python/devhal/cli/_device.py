"""The device that an argument names."""

from __future__ import annotations

import contextlib

from devhal import _core
from devhal._devices import properties_of


class UnavailableError(ValueError):
    """The device that was asked for is not on this machine."""


def existing_device(text: str | None) -> _core.Context:
    """The device that an argument names, or else the default one."""
    device = _core.as_device("device", text)
    try:
        properties_of(device)
    except ValueError as error:
        raise UnavailableError(str(error)) from None
    return device


def model(device: _core.Context) -> str:
    """The device's name. The library calls every processor "CPU", so that is asked of Linux."""
    if _core.target_of(device) == "CPU":
        with contextlib.suppress(OSError), open("/proc/cpuinfo", errors="replace") as lines:
            for key, _, value in (line.partition(":") for line in lines):
                if key.strip() == "model name" and value.strip():
                    return value.strip()
    return properties_of(device).name


def label(device: _core.Context) -> str:
    return f"{device.device_type}:{device.device_id}"
