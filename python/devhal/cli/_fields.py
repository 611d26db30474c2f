"""Takes checked values out of a file's records."""

from __future__ import annotations

from typing import TypeVar

_Value = TypeVar("_Value")

LARGEST = 1 << 47  # Of a block or an offset.


class DamageError(Exception):
    """Says what is wrong with a file, without naming the file."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise DamageError(complaint)


def field(record: object, key: str, kind: type[_Value], default: _Value | None = None) -> _Value:
    """With no `default`, the key must be there."""
    if not isinstance(record, dict) or (default is None and key not in record):
        raise DamageError(f"{key!r} is missing")
    value = record.get(key, default)
    if type(value) is not kind:
        # Printing a pickle's lists, which may share their parts, could take for ever.
        shown = f"a {type(value).__name__}" if isinstance(value, list | dict) else repr(value)
        raise DamageError(f"{key!r} is {shown:.40}, not of the type {kind.__name__}")
    return value


def natural(record: object, key: str, default: int | None = None) -> int:
    value = field(record, key, int, default)
    if not 0 <= value < 1 << 64:
        raise DamageError(f"{key!r} is {value!r:.40}")
    return value
