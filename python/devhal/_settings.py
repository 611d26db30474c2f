"""Settings. The library reads and checks their values."""

from __future__ import annotations

from numbers import Integral
from types import EllipsisType

from devhal import _core
from devhal._core import Context


def _as_text(key: str, value: object, kinds: tuple[type, ...]) -> str:
    if value is None:
        return "default"
    if isinstance(value, bool) or not isinstance(value, kinds):
        expected = " or ".join("a str" if kind is str else "an int" for kind in kinds)
        raise TypeError(f"configure: {key} must be {expected}, not {type(value).__name__}")
    return str(value)


def configure(
    *,
    hazards: str | EllipsisType | None = ...,
    memory_limit: int | str | EllipsisType | None = ...,
    cache_limit: int | str | EllipsisType | None = ...,
    pool: str | EllipsisType | None = ...,
    threads: int | EllipsisType | None = ...,
    device: Context | str | None = None,
) -> None:
    """Change settings. One that is left out stays as it is, and None restores its default.

    Args:
        hazards: "order" inserts the waits that are missing between streams.
        memory_limit: The most that a device's pool reserves, in bytes or as "2GiB".
        cache_limit: The most idle memory that it keeps.
        pool: "remap", "segment", "naive", "round" or "none".
        threads: How many CPU threads compute at once, in the whole process.
        device: The one device to change. By default it is each device, now and later.
    """
    given: list[tuple[str, object, tuple[type, ...]]] = [
        ("hazards", hazards, (str,)),
        ("memory_limit", memory_limit, (Integral, str)),
        ("cache_limit", cache_limit, (Integral, str)),
        ("pool", pool, (str,)),
        ("threads", threads, (Integral,)),
    ]
    changes = [
        (key, _as_text(key, value, kinds)) for key, value, kinds in given if value is not ...
    ]
    _core.configure(changes, None if device is None else _core.as_device("configure", device))
