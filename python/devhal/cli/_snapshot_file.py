"""Reads and checks a memory snapshot, and pairs each allocation with its free."""

from __future__ import annotations

import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from devhal.cli._fields import LARGEST, DamageError, field, natural, require
from devhal.cli._files import parse_document

Numbers = NDArray[np.int64]
Columns = dict[str, Numbers]

_VERSION = 1
_OPS = ("alloc", "free", "reserve", "release", "out_of_memory")
_ALLOC, _FREE, _RESERVE, _RELEASE, _OUT_OF_MEMORY = range(len(_OPS))
_STATS = ("allocated", "pending", "idle", "reserved", "peak_allocated", "peak_reserved", "limit")


@dataclass(frozen=True)
class Device:
    """One device's memory. Moment k is the state after k of the kept events."""

    name: str
    stats: dict[str, int]  # Another tool's file leaves out those that it does not tell.
    recorded: bool
    dropped: int
    times: Numbers  # Of each moment, and then of the snapshot.
    # base, offset, bytes, site, pool, born, died, freed_by; by address.
    # A block is live from `born` until `died`.
    blocks: Columns
    mappings: Columns  # base, offset, bytes, moment, sign; by moment.
    failures: Columns  # bytes, site, moment.
    peak_bytes: int
    peak_time: int
    peak_moment: int  # Negative if it is among the dropped events.
    peak_sites: Columns  # site, bytes, blocks; the largest first.
    timed: bool = True  # If not, `times` count events.
    placed: bool = True  # If not, addresses are made up, and each block is its own mapping.
    unreliable: str | None = None  # How another tool's file contradicts its own events.

    @property
    def events(self) -> int:
        return len(self.times) - 2

    def calls(self) -> Numbers:
        """The allocations and frees in order, each a block's index and its bytes: 0 for a free."""
        blocks = self.blocks
        freed = np.flatnonzero(blocks["died"] <= self.events)
        ids = np.concatenate([np.arange(len(blocks["born"])), freed])
        sizes = np.concatenate([blocks["bytes"], np.zeros_like(freed)])
        order = np.argsort(np.concatenate([blocks["born"], blocks["died"][freed]]), kind="stable")
        return np.stack([ids[order], sizes[order]], axis=1)

    def calls_until(self, moment: int) -> int:
        """How many of `calls()` had been made at a moment."""
        return sum(int(np.sum(self.blocks[end] <= moment)) for end in ("born", "died"))

    def peak_pools(self) -> Columns | None:
        """Like `peak_sites`, by pool. None if the peak is not among the kept events."""
        if not self.recorded or self.peak_moment < 0:
            return None
        return shares(self.blocks, self.peak_moment, "pool")


@dataclass(frozen=True)
class Snapshot:
    time: int
    pid: int
    error: str | None
    sites: list[dict[str, Any] | None]
    devices: list[Device]
    kind: str = "devhal memory snapshot"
    allocator: str | None = None  # The name of another allocator that was recorded.
    pools: Sequence[str | None] = (None,)  # Their names. The first stands for no MemPool.

    def main_device(self) -> Device | None:
        """The one that ran out of memory, or else the one with the highest peak.

        In another allocator's file, the devices with events come before those with none.
        """

        def rank(device: Device) -> tuple[bool, bool, int]:
            preferred = self.allocator is not None and device.events > 0
            return self.ran_out_on(device), preferred, device.peak_bytes

        return max(self.devices, key=rank, default=None)

    def how_to_record(self) -> str:
        if self.allocator:
            return "torch.cuda.memory._record_memory_history()"  # Other files always have events.
        return "DEVHAL_MEMORY_HISTORY=1, or with devhal run --snapshot"

    def ran_out_on(self, device: Device) -> bool:
        return (self.error or "").startswith(f"{device.name} ")


def _numbers(values: list[Any], key: str) -> Numbers:
    """An unsigned number with its top bit set, as a base or a refused size may be, is negative."""
    try:
        return np.frombuffer(array.array("Q", values), np.int64)
    except (TypeError, OverflowError):
        raise DamageError(f"a value of {key!r} is not a whole number from 0 to 2**64") from None


def _rows(record: object, key: str, *names: str) -> Columns:
    rows = field(record, key, list)
    return {name: _numbers([field(row, name, int) for row in rows], name) for name in names}


def _block_rows(record: object, *names: str) -> Columns:
    pools = [field(row, "pool", int, 0) for row in field(record, "blocks", list)]
    return {**_rows(record, "blocks", *names), "pool": _numbers(pools, "pool")}


def select(columns: Columns, rows: NDArray[Any]) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def shares(blocks: Columns, moment: int, key: str) -> Columns:
    """The bytes and blocks that each site or pool holds at a moment, the largest first."""
    live = (blocks["born"] <= moment) & (moment < blocks["died"])
    distinct, index, counts = np.unique(blocks[key][live], return_inverse=True, return_counts=True)
    held = np.zeros(len(distinct), np.int64)
    np.add.at(held, index, (blocks["bytes"][live] + 511) & -512)
    columns = {key: distinct, "bytes": held, "blocks": counts}
    return select(columns, np.argsort(-held, kind="stable"))


def _within(column: Numbers, least: int, most: int, key: str) -> None:
    require(((column >= least) & (column <= most)).all(), f"a value of {key!r} is out of range")


def _read_events(history: object) -> Columns:
    events = field(history, "events", dict)
    codes = {op: code for code, op in enumerate(_OPS)}
    try:
        columns = {"op": _numbers([codes[op] for op in field(events, "op", list)], "op")}
    except (KeyError, TypeError):
        raise DamageError(f"an event's op is not one of {', '.join(_OPS)}") from None
    columns["pool"] = np.zeros_like(columns["op"])
    optional = ["pool"] if "pool" in events else []
    for name in ("time", "base", "offset", "bytes", "site", *optional):
        columns[name] = _numbers(field(events, name, list), name)
        require(len(columns[name]) == len(columns["op"]), "the events' lists differ in length")
    columns["moment"] = np.arange(1, len(columns["op"]) + 1)
    return columns


def _after_start(start: Columns, events: Columns, adds: int, removes: int) -> Columns:
    """Two kinds of event, behind events at moment 0 that add what was there at the start."""
    kept = select(events, (events["op"] == adds) | (events["op"] == removes))
    count = len(start["base"])
    first = {**start, "op": np.full(count, adds), "moment": np.zeros(count, np.int64)}
    joined = {name: np.concatenate([column, kept[name]]) for name, column in first.items()}
    _within(joined["bytes"], 1, LARGEST, "bytes")
    _within(joined["offset"], 0, LARGEST, "offset")
    return joined


def _pair_blocks(start: object, events: Columns) -> Columns:
    calls = _after_start(
        _block_rows(start, "base", "offset", "bytes", "site"), events, _ALLOC, _FREE
    )
    calls = select(calls, np.lexsort((calls["offset"], calls["base"])))
    frees = calls["op"] == _FREE
    same_place = (np.diff(calls["base"]) == 0) & (np.diff(calls["offset"]) == 0)
    finds_live = np.concatenate([[False], same_place & ~frees[:-1]])[: len(frees)]
    if (wrong := finds_live != frees).any():
        raise DamageError(
            f"event {calls['moment'][wrong].min()} frees a block that is not live, "
            "or allocates one that is"
        )
    at = np.flatnonzero(~frees)
    blocks = {name: calls[name][at] for name in ("base", "offset", "bytes", "site", "pool")}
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
    live = natural(field(device, "stats", dict), "allocated")
    sites = [{"site": 0, "bytes": live, "blocks": len(blocks)}] if live else []
    return {
        "began": duration,
        "dropped": 0,
        "peak": {"time": duration, "events": 0, "bytes": live, "sites": sites},
        "start": device,
        "events": {name: [] for name in ("op", "time", "base", "offset", "bytes", "site")},
    }


def _read_device(device: Any, duration: int, sites: int, pools: int) -> Device:
    stats = {key: natural(field(device, "stats", dict), key) for key in _STATS}
    recorded = device.get("history") is not None
    history = device["history"] if recorded else _as_history(device, duration)
    events, start = _read_events(history), field(history, "start", dict)
    blocks, mappings = _pair_blocks(start, events), _read_mappings(start, events)
    peak, dropped = field(history, "peak", dict), natural(history, "dropped")
    peak_sites = _rows(peak, "sites", "site", "bytes", "blocks")
    peak_moment = natural(peak, "events") - dropped

    began, ended = _numbers([natural(history, "began"), duration], "time")
    if dropped and len(events["time"]):
        began = events["time"][0]
    times = np.concatenate([[began], events["time"], [ended]])
    require(times[0] >= 0 and (np.diff(times) >= 0).all(), "its times are out of order")
    require(peak_moment <= len(events["op"]), "its peak comes after its last event")
    for columns in (events, blocks, peak_sites):
        _within(columns["site"], 0, sites - 1, "site")
    live = _block_rows(device, "bytes")
    for columns in (events, blocks, live):
        _within(columns["pool"], 0, pools - 1, "pool")
    require(np.isin(blocks["base"], mappings["base"]).all(), "a block lies in no segment")
    left = blocks["bytes"][blocks["died"] > len(events["op"])]
    require(
        np.array_equal(np.sort(left), np.sort(live["bytes"])),
        "its events do not lead to its live blocks",
    )
    failures = {name: events[name] for name in ("bytes", "site", "moment")}
    return Device(
        name=field(device, "device", str),
        stats=stats,
        recorded=recorded,
        dropped=dropped,
        times=times,
        blocks=blocks,
        mappings=mappings,
        failures=select(failures, events["op"] == _OUT_OF_MEMORY),
        peak_bytes=natural(peak, "bytes"),
        peak_time=natural(peak, "time"),
        peak_moment=peak_moment,
        peak_sites=peak_sites,
    )


def _read_site(site: object) -> dict[str, Any] | None:
    if site is None:
        return None
    return {
        "file": field(site, "file", str),
        "line": natural(site, "line"),
        "function": field(site, "function", str),
    }


def _read_pools(document: object) -> list[str | None]:
    pools: list[str | None] = field(document, "pools", list, [None])
    require(
        pools[:1] == [None] and all(isinstance(name, str) for name in pools[1:]),
        "'pools' is not null followed by names",
    )
    return pools


def parse_snapshot(contents: bytes, path: object) -> Snapshot:
    document = parse_document(contents, path, "snapshot", _VERSION)
    try:
        sites = [_read_site(site) for site in field(document, "sites", list)]
        require(sites, "'sites' is empty")
        duration, pools = natural(document, "duration"), _read_pools(document)
        return Snapshot(
            time=natural(document, "time"),
            pid=natural(document, "pid"),
            error=None if document.get("error") is None else field(document, "error", str),
            sites=sites,
            pools=pools,
            devices=[
                _read_device(device, duration, len(sites), len(pools))
                for device in field(document, "devices", list)
            ],
        )
    except DamageError as damage:
        raise ValueError(f"{path} is damaged: {damage}") from None
