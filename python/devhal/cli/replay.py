"""Replay a memory snapshot or a CSV of allocations through one kind of pool, or compare several."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np

import devhal
from devhal import _core
from devhal.cli._allocation_csv import parse_events
from devhal.cli._device import label
from devhal.cli._files import is_json_object, read_bytes
from devhal.cli._snapshot_file import Device, Snapshot, parse_snapshot
from devhal.cli._terminal import Progress, add_json_flag, print_json, printable, size, table

_KINDS = ("remap", "segment", "naive", "round", "none")
_EVENT_BYTES = 16  # A block's number and its bytes, as the library takes them.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a snapshot, or a CSV file with the columns op, id, bytes"
    )
    parser.add_argument(
        "--simulate",
        action="store_true",
        help="only count bytes; by default host memory is used, and every page is written",
    )
    parser.add_argument(
        "--pool",
        default="remap",
        metavar="KIND",
        help=f"{', '.join(_KINDS)}; to compare them, all, or several with commas between",
    )
    parser.add_argument("--memory-limit", default="default", metavar="SIZE", help="such as 2GiB")
    parser.add_argument("--cache-limit", default="default", metavar="SIZE", help="such as 256MiB")
    parser.add_argument("--device", help="which of a snapshot's; by default the fullest")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    named = [kind.strip() for kind in arguments.pool.split(",")]
    kinds = _KINDS if named == ["all"] else named
    limits = [(key, getattr(arguments, key)) for key in ("memory_limit", "cache_limit")]
    for kind in kinds:
        _core.check_settings([("pool", kind), *limits])
    with Progress() as progress:
        progress.show("reading")
        events, report = _load(arguments)
        live = _core.peak_live(events)
        report |= {"events": len(events) // _EVENT_BYTES, "peak_live": live}
        report["pools"] = [_replay(events, live, kind, limits, True, progress) for kind in kinds]
        if not arguments.simulate:  # The simulation has told how much they will fill.
            _require_room(max(pool["peak_reserved"] or live for pool in report["pools"]))
            report["pools"] = [
                _replay(events, live, kind, limits, False, progress) for kind in kinds
            ]
    errors = [pool["error"] for pool in report["pools"]]
    if arguments.json:
        print_json(report)
    elif len(kinds) > 1 or not all(errors):
        print(printable(_as_text(report)))
    if all(errors):
        raise ValueError(errors[0] if len(kinds) == 1 else "every pool ran out of memory")


def _require_room(peak: int) -> None:
    free = devhal.memory_info(device="cpu")[0]
    if peak > free:
        raise ValueError(
            f"the host would run out of memory: the peak is {size(peak)}, and {size(free)} are "
            "free; use --simulate"
        )


def _load(arguments: argparse.Namespace) -> tuple[bytes, dict[str, Any]]:
    path: str = arguments.file
    contents = read_bytes(path)
    if not is_json_object(contents):
        if arguments.device is not None:
            raise ValueError(f"--device is for snapshots, and {path} is not one")
        return parse_events(contents, path), {"device": None, "dropped": 0}
    snapshot = parse_snapshot(contents, path)
    device = _choose(snapshot, arguments.device, path)
    retry = snapshot.ran_out_on(device) and arguments.memory_limit != "default"
    retry = retry and len(device.failures["bytes"]) > 0
    if len(device.blocks["bytes"]) == 0 and not retry:
        raise ValueError(f"{path} holds no allocations")
    return _packed_events(device, retry), {"device": device.name, "dropped": device.dropped}


def _choose(snapshot: Snapshot, wanted: str | None, path: str) -> Device:
    device = snapshot.main_device()
    if wanted is not None:
        name = label(_core.as_device("--device", wanted))
        device = next((device for device in snapshot.devices if device.name == name), None)
        if device is None:
            others = ", ".join(device.name for device in snapshot.devices) or "none"
            raise ValueError(f"{path} has no device {name}: it has {others}")
    if device is None:
        raise ValueError(f"{path} holds no allocations")
    if not device.recorded:
        raise ValueError(
            f"{path} has no events of {device.name}: record them with DEVHAL_MEMORY_HISTORY=1, "
            "or with devhal run --snapshot"
        )
    return device


def _packed_events(device: Device, with_refused_request: bool) -> bytes:
    blocks = device.blocks
    freed = np.flatnonzero(blocks["died"] <= device.events)
    ids = np.concatenate([np.arange(len(blocks["born"])), freed])
    sizes = np.concatenate([blocks["bytes"], np.zeros_like(freed)])
    order = np.argsort(np.concatenate([blocks["born"], blocks["died"][freed]]), kind="stable")
    events = np.stack([ids[order], sizes[order]], axis=1)
    if with_refused_request:
        events = np.vstack([events, [len(blocks["born"]), device.failures["bytes"][-1]]])
    return events.tobytes()


def _replay(
    events: bytes,
    live: int,
    kind: str,
    limits: list[tuple[str, str]],
    simulate: bool,
    progress: Progress,
) -> dict[str, Any]:
    result = {"pool": kind, "peak_reserved": None, "ratio": None, "seconds": None, "error": None}
    step = f"simulating {kind}" if simulate else f"replaying through {kind}"
    try:
        reserved, seconds = _core.replay(
            events,
            [("pool", kind), *limits],
            simulate,
            lambda done: progress.show(step, done * _EVENT_BYTES / len(events)),
        )
    except devhal.OutOfMemoryError as error:
        return {**result, "error": str(error)}
    ratio = reserved / live
    return {**result, "peak_reserved": reserved, "ratio": ratio, "seconds": seconds}


def _as_text(report: dict[str, Any]) -> str:
    def exactly(count: int) -> str:
        return f"{count / 2**20:.1f} MiB ({count} bytes)"

    lines = [f"device         {report['device']}"] if report["device"] else []
    dropped = f" (the {report['dropped']} before were dropped)" if report["dropped"] else ""
    lines += [
        f"events         {report['events']}{dropped}",
        f"peak live      {exactly(report['peak_live'])}",
    ]
    if len(report["pools"]) == 1:
        (pool,) = report["pools"]
        lines += [
            f"peak reserved  {exactly(pool['peak_reserved'])}",
            f"ratio          {pool['ratio']:.3f}",
            f"time           {pool['seconds']:.3f} s",
        ]
        return "\n".join(lines)
    rows = [("pool", "peak reserved", "ratio", "time")]
    for pool in report["pools"]:
        if pool["error"]:
            rows.append((pool["pool"], "out of memory", "", ""))
        else:
            reserved = f"{pool['peak_reserved'] / 2**20:.1f} MiB"
            rows.append(
                (pool["pool"], reserved, f"{pool['ratio']:.3f}", f"{pool['seconds']:.3f} s")
            )
    return "\n".join([*lines, "", table(rows, "<>>>")])
