"""Settings. The library reads and checks their values."""

from __future__ import annotations

import os
from collections.abc import Mapping
from numbers import Integral
from types import EllipsisType

from devhal import _core
from devhal._core import Context


def _as_text(call: str, key: str, value: object, kinds: tuple[type, ...]) -> str:
    if value is None:
        return "default"
    if isinstance(value, bool) or not isinstance(value, kinds):
        expected = " or ".join("a str" if kind is str else "an int" for kind in kinds)
        raise TypeError(f"{call}: {key} must be {expected}, not {type(value).__name__}")
    text = str(value)
    if text.encode(errors="replace").decode() != text:
        raise ValueError(f"{call}: {key} {text!r:.80} is not valid Unicode")
    return text


def _as_path(call: str, key: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    text = _as_text(call, key, value, (str,))
    if not text:
        raise ValueError(f"{call}: {key} '' is not a path; None restores the default")
    return text if value is None else os.path.abspath(text)


def _dump_changes(call: str, dump: object) -> list[tuple[str, str]]:
    if dump is None:
        dump = {"dump_scene": None, "dump_path": None}
    if not isinstance(dump, Mapping):
        raise TypeError(
            f"{call}: dump must be a dict such as {{'dump_scene': 'lite_exception'}}, "
            f"not {type(dump).__name__}"
        )
    if not dump:
        raise ValueError(f"{call}: dump is empty; give it dump_scene, dump_path or both")
    changes = []
    for key, value in dump.items():
        if key == "dump_scene":
            changes.append(("dump", _as_text(call, key, value, (str,))))
        elif key == "dump_path":
            changes.append((key, _as_path(call, key, value)))
        else:
            raise ValueError(f"{call}: dump has no key {key!r:.80}; use dump_scene or dump_path")
    return changes


def op_changes(call: str, config: Mapping[str, object]) -> list[tuple[str, str]]:
    """The keys of `aclinit_config`, as the library takes them."""
    changes = []
    for key, value in config.items():
        if key in ("max_opqueue_num", "err_msg_mode"):
            changes.append((key, _as_text(call, key, value, (str, Integral))))
        elif key == "dump":
            changes += _dump_changes(call, value)
        else:
            raise ValueError(
                f"{call}: {key!r:.80} is not a key; use max_opqueue_num, err_msg_mode or dump"
            )
    return changes


def configure(
    *,
    hazards: str | EllipsisType | None = ...,
    memory_limit: int | str | EllipsisType | None = ...,
    cache_limit: int | str | EllipsisType | None = ...,
    pool: str | EllipsisType | None = ...,
    threads: int | EllipsisType | None = ...,
    max_opqueue_num: int | str | EllipsisType | None = ...,
    err_msg_mode: int | str | EllipsisType | None = ...,
    dump: Mapping[str, str | os.PathLike[str] | None] | EllipsisType | None = ...,
    memory_history: int | EllipsisType | None = ...,
    oom_snapshot: str | os.PathLike[str] | EllipsisType | None = ...,
    device: Context | str | None = None,
) -> None:
    """Change settings. One that is left out stays as it is, and None restores its default.

    Args:
        hazards: "order" inserts the waits that are missing between streams; "check" raises
            RaceError instead.
        memory_limit: The most that a device's pool reserves, in bytes or as "2GiB".
        cache_limit: The most idle memory that it keeps.
        pool: "remap", "segment", "naive", "round" or "none".
        threads: How many CPU threads compute at once, in the whole process.
        max_opqueue_num: The most plans in the process's op cache.
        err_msg_mode: "0" makes `last_error` each thread's own; "1" makes it the process's.
        dump: {"dump_scene": "lite_exception" or "lite_exception:disable", "dump_path": folder}.
        memory_history: True, or how many of the latest events, to record for `memory_snapshot`.
        oom_snapshot: The file for a snapshot when memory runs out. It turns the recording on.
        device: The one device to change. By default it is each device, now and later.
    """
    if isinstance(memory_history, bool):
        memory_history = int(memory_history)
    given: list[tuple[str, object, tuple[type, ...]]] = [
        ("hazards", hazards, (str,)),
        ("memory_limit", memory_limit, (Integral, str)),
        ("cache_limit", cache_limit, (Integral, str)),
        ("pool", pool, (str,)),
        ("threads", threads, (Integral,)),
        ("memory_history", memory_history, (Integral,)),
    ]
    changes = [
        (key, _as_text("configure", key, value, kinds))
        for key, value, kinds in given
        if value is not ...
    ]
    if oom_snapshot is not ...:
        changes.append(("oom_snapshot", _as_path("configure", "oom_snapshot", oom_snapshot)))
    shared = {"max_opqueue_num": max_opqueue_num, "err_msg_mode": err_msg_mode, "dump": dump}
    changes += op_changes("configure", {k: v for k, v in shared.items() if v is not ...})
    _core.configure(changes, None if device is None else _core.as_device("configure", device))
