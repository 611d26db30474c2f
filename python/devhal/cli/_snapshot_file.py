"""Reads and checks a memory snapshot, and pairs each allocation with its free."""

from __future__ import annotations

import array
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from devhal.cli._files import parse_document

Numbers = NDArray[np.int64]
Columns = dict[str, Numbers]
_Value = TypeVar("_Value")

_VERSION = 1
_OPS = ("alloc", "free", "reserve", "release", "out_of_memory")
_ALLOC, _FREE, _RESERVE, _RELEASE, _OUT_OF_MEMORY = range(len(_OPS))
_STATS = ("allocated", "pending", "idle", "reserved", "peak_allocated", "peak_reserved", "limit")
_LARGEST = 1 << 47  # Of a block or an offset.


@dataclass(frozen=True)
class Device:
    """One device's memory. Moment k is the state after k of the kept events."""

    name: str
    stats: dict[str, int]
    recorded: bool
    dropped: int
    times: Numbers  # Of each moment, and then of the snapshot.
    # base, offset, bytes, site, born, died, freed_by; by address. Live from `born` until `died`.
    blocks: Columns
    mappings: Columns  # base, offset, bytes, moment, sign; by moment.
    failures: Columns  # bytes, site, moment.
    peak_bytes: int
    peak_time: int
    peak_moment: int  # Negative if it is among the dropped events.
    peak_sites: Columns  # site, bytes, blocks; the largest first.

    @property
    def events(self) -> int:
        return len(self.times) - 2


@dataclass(frozen=True)
class Snapshot:
    time: int
    pid: int
    error: str | None
    sites: list[dict[str, Any] | None]
    devices: list[Device]

    def main_device(self) -> Device | None:
        """The one that ran out of memory, or else the one with the highest peak."""
        return max(
            self.devices,
            key=lambda device: (self.ran_out_on(device), device.peak_bytes),
            default=None,
        )

    def ran_out_on(self, device: Device) -> bool:
        return (self.error or "").startswith(f"{device.name} ")


class _DamageError(Exception):
    pass


def _require(holds: object, complaint: str) -> None:
    if not holds:
        raise _DamageError(complaint)


def _field(record: object, key: str, kind: type[_Value]) -> _Value:
    if not isinstance(record, dict) or key not in record:
        raise _DamageError(f"{key!r} is missing")
    value = record[key]
    if type(value) is not kind:
        raise _DamageError(f"{key!r} is {value!r:.40}, not of the type {kind.__name__}")
    return value


def _count(record: object, key: str) -> int:
    value = _field(record, key, int)
    _require(0 <= value < 1 << 64, f"{key!r} is {value!r:.40}")
    return value


def _numbers(values: list[Any], key: str) -> Numbers:
    """An unsigned number with its top bit set, as a base or a refused size may be, is negative."""
    try:
        return np.frombuffer(array.array("Q", values), np.int64)
    except (TypeError, OverflowError):
        raise _DamageError(f"a value of {key!r} is not a whole number from 0 to 2**64") from None


def _rows(record: object, key: str, *names: str) -> Columns:
    rows = _field(record, key, list)
    return {name: _numbers([_field(row, name, int) for row in rows], name) for name in names}


def _select(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def _within(column: Numbers, least: int, most: int, key: str) -> None:
    _require(((column >= least) & (column <= most)).all(), f"a value of {key!r} is out of range")


def _read_events(history: object) -> Columns:
    events = _field(history, "events", dict)
    codes = {op: code for code, op in enumerate(_OPS)}
    try:
        columns = {"op": _numbers([codes[op] for op in _field(events, "op", list)], "op")}
    except (KeyError, TypeError):
        raise _DamageError(f"an event's op is not one of {', '.join(_OPS)}") from None
    for name in ("time", "base", "offset", "bytes", "site"):
        columns[name] = _numbers(_field(events, name, list), name)
        _require(len(columns[name]) == len(columns["op"]), "the events' lists differ in length")
    columns["moment"] = np.arange(1, len(columns["op"]) + 1)
    return columns


def _after_start(start: Columns, events: Columns, adds: int, removes: int) -> Columns:
    """Two kinds of event, behind events at moment 0 that add what was there at the start."""
    kept = _select(events, (events["op"] == adds) | (events["op"] == removes))
    count = len(start["base"])
    first = {**start, "op": np.full(count, adds), "moment": np.zeros(count, np.int64)}
    joined = {name: np.concatenate([column, kept[name]]) for name, column in first.items()}
    _within(joined["bytes"], 1, _LARGEST, "bytes")
    _within(joined["offset"], 0, _LARGEST, "offset")
    return joined


def _pair_blocks(start: object, events: Columns) -> Columns:
    calls = _after_start(
        _rows(start, "blocks", "base", "offset", "bytes", "site"), events, _ALLOC, _FREE
    )
    calls = _select(calls, np.lexsort((calls["offset"], calls["base"])))
    frees = calls["op"] == _FREE
    same_place = (np.diff(calls["base"]) == 0) & (np.diff(calls["offset"]) == 0)
    finds_live = np.concatenate([[False], same_place & ~frees[:-1]])[: len(frees)]
    if (wrong := finds_live != frees).any():
        raise _DamageError(
            f"event {calls['moment'][wrong].min()} frees a block that is not live, "
            "or allocates one that is"
        )
    at = np.flatnonzero(~frees)
    blocks = _select({name: calls[name] for name in ("base", "offset", "bytes", "site")}, at)
    following = np.minimum(at + 1, len(frees) - 1)
    blocks["born"] = calls["moment"][at]
    blocks["died"] = np.where(frees[following], calls["moment"][following], len(events["op"]) + 1)
    blocks["freed_by"] = np.where(frees[following], calls["site"][following], 0)
    return blocks


def _read_mappings(start: object, events: Columns) -> Columns:
    segments = _rows(start, "segments", "base", "offset", "bytes")
    mappings = _after_start(segments, events, _RESERVE, _RELEASE)
    mappings["sign"] = np.where(mappings.pop("op") == _RESERVE, 1, -1)
    return mappings


def _as_history(device: object, duration: int) -> dict[str, Any]:
    """For a device that was not recorded: a history that begins with the snapshot."""
    blocks = _rows(device, "blocks", "bytes")["bytes"]
    live = _count(_field(device, "stats", dict), "allocated")
    sites = [{"site": 0, "bytes": live, "blocks": len(blocks)}] if live else []
    return {
        "began": duration,
        "dropped": 0,
        "peak": {"time": duration, "events": 0, "bytes": live, "sites": sites},
        "start": device,
        "events": {name: [] for name in ("op", "time", "base", "offset", "bytes", "site")},
    }


def _read_device(device: Any, duration: int, sites: int) -> Device:
    stats = {key: _count(_field(device, "stats", dict), key) for key in _STATS}
    recorded = device.get("history") is not None
    history = device["history"] if recorded else _as_history(device, duration)
    events, start = _read_events(history), _field(history, "start", dict)
    blocks, mappings = _pair_blocks(start, events), _read_mappings(start, events)
    peak, dropped = _field(history, "peak", dict), _count(history, "dropped")
    peak_sites = _rows(peak, "sites", "site", "bytes", "blocks")
    peak_moment = _count(peak, "events") - dropped

    began, ended = _numbers([_count(history, "began"), duration], "time")
    if dropped and len(events["time"]):
        began = events["time"][0]
    times = np.concatenate([[began], events["time"], [ended]])
    _require(times[0] >= 0 and (np.diff(times) >= 0).all(), "its times are out of order")
    _require(peak_moment <= len(events["op"]), "its peak comes after its last event")
    for columns in (events, blocks, peak_sites):
        _within(columns["site"], 0, sites - 1, "site")
    _require(np.isin(blocks["base"], mappings["base"]).all(), "a block lies in no segment")
    left = blocks["bytes"][blocks["died"] > len(events["op"])]
    _require(
        np.array_equal(np.sort(left), np.sort(_rows(device, "blocks", "bytes")["bytes"])),
        "its events do not lead to its live blocks",
    )
    failures = {name: events[name] for name in ("bytes", "site", "moment")}
    return Device(
        name=_field(device, "device", str),
        stats=stats,
        recorded=recorded,
        dropped=dropped,
        times=times,
        blocks=blocks,
        mappings=mappings,
        failures=_select(failures, events["op"] == _OUT_OF_MEMORY),
        peak_bytes=_count(peak, "bytes"),
        peak_time=_count(peak, "time"),
        peak_moment=peak_moment,
        peak_sites=peak_sites,
    )


def _read_site(site: object) -> dict[str, Any] | None:
    if site is None:
        return None
    return {
        "file": _field(site, "file", str),
        "line": _count(site, "line"),
        "function": _field(site, "function", str),
    }


def parse_snapshot(contents: bytes, path: object) -> Snapshot:
    document = parse_document(contents, path, "snapshot", _VERSION)
    try:
        sites = [_read_site(site) for site in _field(document, "sites", list)]
        _require(sites, "'sites' is empty")
        duration = _count(document, "duration")
        return Snapshot(
            time=_count(document, "time"),
            pid=_count(document, "pid"),
            error=None if document.get("error") is None else _field(document, "error", str),
            sites=sites,
            devices=[
                _read_device(device, duration, len(sites))
                for device in _field(document, "devices", list)
            ],
        )
    except _DamageError as damage:
        raise ValueError(f"{path} is damaged: {damage}") from None
