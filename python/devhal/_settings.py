"""Settings. The library reads and checks their values."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from types import EllipsisType
from typing import Literal, TypedDict

from devhal import _core
from devhal._core import Context

_KINDS = {str: "a str", bool: "a bool", Integral: "an int", Real: "a number"}


class Dump(TypedDict, total=False):
    """The value of the `dump` setting.

    Attributes:
        dump_scene: "lite_exception" turns dumps on, and "lite_exception:disable" turns them off.
        dump_path: The folder for dumps.
    """

    dump_scene: Literal["lite_exception", "lite_exception:disable"] | None
    dump_path: str | os.PathLike[str] | None


def as_text(call: str, key: str, value: object, kinds: tuple[type, ...]) -> str:
    if value is None:
        return "default"
    if (type(value).__module__, type(value).__name__) == ("numpy", "bool"):
        value = bool(value)
    if Real in kinds and isinstance(value, Decimal):
        return str(value)
    if Real in kinds and isinstance(value, Real) and not isinstance(value, Integral):
        value = float(value)  # A Fraction would print as "1/2".
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        expected = " or ".join(_KINDS[kind] for kind in kinds)
        raise TypeError(f"{call}: {key} must be {expected}, not {type(value).__name__}")
    text = str(value)
    if text.encode(errors="replace").decode() != text:
        raise ValueError(f"{call}: {key} {text!r:.80} is not valid Unicode")
    return text


def _as_cores(cores: object) -> str:
    if isinstance(cores, Iterable) and not isinstance(cores, (str, bytes)):
        return ",".join(as_text("configure", "a core", core, (Integral,)) for core in cores)
    return as_text("configure", "cpu_affinity", cores, (str,))


def _as_path(call: str, key: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    text = as_text(call, key, value, (str,))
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
            changes.append(("dump", as_text(call, key, value, (str,))))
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
            changes.append((key, as_text(call, key, value, (str, Integral))))
        elif key == "dump":
            changes += _dump_changes(call, value)
        else:
            raise ValueError(
                f"{call}: {key!r:.80} is not a key; use max_opqueue_num, err_msg_mode or dump"
            )
    return changes


def configure(
    *,
    hazards: Literal["order", "check"] | EllipsisType | None = ...,
    memory_limit: float | str | EllipsisType | None = ...,
    cache_limit: float | str | EllipsisType | None = ...,
    pool: Literal["remap", "segment", "naive", "round", "none"] | EllipsisType | None = ...,
    init_size: float | str | EllipsisType | None = ...,
    increase_size: float | str | EllipsisType | None = ...,
    threads: int | EllipsisType | None = ...,
    cpu_affinity: Iterable[int] | str | EllipsisType | None = ...,
    launch_blocking: bool | EllipsisType | None = ...,
    allow_tf32: bool | EllipsisType | None = ...,
    allow_hf32: bool | EllipsisType | None = ...,
    max_opqueue_num: int | str | EllipsisType | None = ...,
    err_msg_mode: Literal["0", "1", 0, 1] | EllipsisType | None = ...,
    dump: Dump | EllipsisType | None = ...,
    memory_history: int | EllipsisType | None = ...,
    oom_snapshot: str | os.PathLike[str] | EllipsisType | None = ...,
    device: Context | str | None = None,
) -> None:
    """Change settings. One that is left out stays as it is, and None restores its default.

    A bad value raises and changes nothing.

    Args:
        hazards: "order" inserts the waits that are missing between streams; "check" raises
            RaceError instead.
        memory_limit: The most that a device's pool reserves: bytes, text such as "2GiB", or a share
            of the device such as 0.9 or "90%". A limit below the live bytes is a bad value. The
            default is the device's memory, or on CPU the cgroup's limit if that is less.
        cache_limit: The most idle memory that it keeps, written in the same ways. Pages that live
            blocks touch do not count. A block that queued work still uses when it is freed is
            released by a later query or free.
        pool: "remap", "segment", "naive", "round" or "none".
        init_size: What an empty pool takes from its driver at once.
        increase_size: The least that a pool grows by. Either size turns "remap" into "segment".
        threads: How many CPU threads compute at once, in the whole process.
        cpu_affinity: The cores for streams' threads and compute workers, as numbers or "0-3,8".
        launch_blocking: Whether each op, copy and launched function completes before it returns.
            The race checker still reports missing waits. A launched function that waits for its
            launcher then never ends.
        allow_tf32: Whether float32 products on CUDA devices may round their inputs to TF32.
        allow_hf32: Whether float32 products on Ascend devices may round their inputs to HF32.
        max_opqueue_num: The most plans in the process's op cache.
        err_msg_mode: "0" makes `last_error` each thread's own; "1" makes it the process's.
        dump: {"dump_scene": "lite_exception" or "lite_exception:disable", "dump_path": folder}.
            A dump holds at most 32 MiB of the first 64 operands, and waits at most a second for a
            device to compute them. A folder keeps each user's latest 20. A process writes 10, and
            then one every 10 seconds. If a dump cannot be written, the error's last line says why.
            With no "dump_path", `XDG_CACHE_HOME` or `HOME`, there are none.
        memory_history: True, or how many of the latest events, to record for `memory_snapshot`.
        oom_snapshot: The file for a snapshot when memory runs out. It turns the recording on.
        device: The one device to change. By default it is each device, now and later.
    """
    if isinstance(memory_history, bool):
        memory_history = int(memory_history)
    given: list[tuple[str, object, tuple[type, ...]]] = [
        ("hazards", hazards, (str,)),
        ("memory_limit", memory_limit, (Real, str)),
        ("cache_limit", cache_limit, (Real, str)),
        ("init_size", init_size, (Real, str)),
        ("increase_size", increase_size, (Real, str)),
        ("launch_blocking", launch_blocking, (bool,)),
        ("allow_tf32", allow_tf32, (bool,)),
        ("allow_hf32", allow_hf32, (bool,)),
        ("pool", pool, (str,)),
        ("threads", threads, (Integral,)),
        ("memory_history", memory_history, (Integral,)),
    ]
    changes = [
        (key, as_text("configure", key, value, kinds))
        for key, value, kinds in given
        if value is not ...
    ]
    if cpu_affinity is not ...:
        changes.append(("cpu_affinity", _as_cores(cpu_affinity)))
    if oom_snapshot is not ...:
        changes.append(("oom_snapshot", _as_path("configure", "oom_snapshot", oom_snapshot)))
    shared = {"max_opqueue_num": max_opqueue_num, "err_msg_mode": err_msg_mode, "dump": dump}
    changes += op_changes("configure", {k: v for k, v in shared.items() if v is not ...})
    _core.configure(changes, None if device is None else _core.as_device("configure", device))
