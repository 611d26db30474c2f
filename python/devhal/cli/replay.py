"""Replay a recording of allocations through one kind of pool, or compare several."""

from __future__ import annotations

import argparse
import contextlib
from typing import Any

import numpy as np

import devhal
from devhal import _core
from devhal.cli._device import label
from devhal.cli._recordings import KINDS, load
from devhal.cli._snapshot_file import Device, Snapshot
from devhal.cli._terminal import Progress, add_json_flag, print_json, printable, size, table

_POOLS = ("remap", "segment", "naive", "round", "none")
_EVENT_BYTES = 16  # A block's number and its bytes, as the library takes them.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help=KINDS)
    parser.add_argument(
        "--simulate",
        action=argparse.BooleanOptionalAction,
        help="only count bytes, instead of using host memory and writing every page. "
        "By default only another allocator's recording is simulated",
    )
    parser.add_argument(
        "--pool",
        metavar="KIND",
        help=f"{', '.join(_POOLS)}; to compare them, all, or several with commas between. "
        "By default remap, or all for another allocator's recording",
    )
    parser.add_argument(
        "--memory-limit",
        default="default",
        metavar="SIZE",
        help="the most that a pool may reserve, such as 2GiB, or 90%% of this host's memory (never "
        "of the recorded device's). A failed request that ended the recording is then played too",
    )
    parser.add_argument(
        "--cache-limit",
        default="default",
        metavar="SIZE",
        help="the most idle memory that a pool keeps, such as 256MiB",
    )
    parser.add_argument(
        "--device",
        help="one of the file's devices, as devhal view names it; by default the one that ran out "
        "of memory, or else the fullest",
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    """Replay one device's events through each chosen kind of pool, and print the peaks.

    The JSON has `device`, `events`, `dropped`, `peak_live`, `unreliable` (how the file contradicts
    itself) and `pools`, each with `pool`, `peak_reserved`, `ratio`, `seconds` and `error`.

    For another allocator's recording, `allocator` is its name, `allocator_peak_reserved` its peak,
    and `allocator_first_reserved` what it held as the recording began. If the request that it
    failed was played, `allocator_out_of_memory` is true and those two sizes are null.
    """
    named = [
        kind.strip() for kind in ("all" if arguments.pool is None else arguments.pool).split(",")
    ]
    kinds = _POOLS if named == ["all"] else named
    limits = [(key, getattr(arguments, key)) for key in ("memory_limit", "cache_limit")]
    for kind in kinds:
        _core.check_settings([("pool", kind), *limits])
    with Progress() as progress:
        progress.show("reading")
        events, report = _load(arguments)
        live, foreign = report["peak_live"], report["allocator"] is not None
        if arguments.pool is None and not foreign:
            kinds = ["remap"]
        report["pools"] = [_replay(events, live, kind, limits, True, progress) for kind in kinds]
        if not (foreign if arguments.simulate is None else arguments.simulate):
            # The simulation has told how much they will fill.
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
    snapshot = load(arguments.file)
    device = _choose(snapshot, arguments.device, arguments.file)
    calls = device.calls()
    retry = snapshot.ran_out_on(device) and arguments.memory_limit != "default"
    if retry and len(device.failures["bytes"]) > 0:
        # devhal takes its snapshot as the request fails. Other recordings go on.
        at = device.calls_until(device.failures["moment"][-1]) if snapshot.allocator else len(calls)
        request = [len(device.blocks["born"]), device.failures["bytes"][-1]]
        calls = np.insert(calls, at, request, axis=0)
    if len(calls) == 0:
        raise ValueError(f"{arguments.file} holds no allocations")
    events = calls.tobytes()
    theirs = device.stats if snapshot.allocator and not retry else {}
    return events, {
        "device": device.name or None,
        "dropped": device.dropped,
        "events": len(calls),
        "peak_live": _core.peak_live(events),
        "allocator": snapshot.allocator,
        "allocator_peak_reserved": theirs.get("peak_reserved"),
        "allocator_first_reserved": theirs.get("first_reserved"),
        "allocator_out_of_memory": retry and snapshot.allocator is not None,
        "unreliable": device.unreliable,
    }


def _choose(snapshot: Snapshot, wanted: str | None, path: str) -> Device:
    device = snapshot.main_device()
    if wanted is not None:
        names = [device.name for device in snapshot.devices]
        if names == [""]:
            raise ValueError(f"--device is for snapshots, and {path} is not one")
        name = wanted
        if wanted not in names:
            with contextlib.suppress(ValueError):  # The file's devices need not be devhal's.
                name = label(_core.as_device("--device", wanted))
        device = next((device for device in snapshot.devices if device.name == name), None)
        if device is None:
            raise ValueError(f"{path} has no device {name}: it has {', '.join(names) or 'none'}")
    if device is None:
        raise ValueError(f"{path} holds no allocations")
    if not device.recorded:
        raise ValueError(
            f"{path} has no events of {device.name}: record them with {snapshot.how_to_record()}"
        )
    return device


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


def _comparison(report: dict[str, Any]) -> str:
    """The pools beside the allocator that was recorded."""

    def row(name: str, reserved: int | None) -> tuple[str, ...]:
        if reserved is None:
            return name, "out of memory", "", ""
        saved = f"{(theirs - reserved) / 2**20:.1f} MiB {1 - reserved / theirs:7.1%}"
        ratio = f"{reserved / report['peak_live']:.3f}"
        return name, f"{reserved / 2**20:.1f} MiB", ratio, "" if name == allocator else saved

    allocator, theirs = report["allocator"], report["allocator_peak_reserved"]
    rows = [("pool", "peak reserved", "ratio", "saved"), row(allocator, theirs)]
    rows += [row(pool["pool"], pool["peak_reserved"]) for pool in report["pools"]]
    text = table(rows, "<>>>")
    if report["allocator_first_reserved"] == theirs:
        text += (
            f"\n\n{allocator} had reserved that much before the first event, so the saving may be "
            "overstated.\nRecord from the start of the program to be sure."
        )
    return text


def _as_text(report: dict[str, Any]) -> str:
    def exactly(count: int) -> str:
        return f"{count / 2**20:.1f} MiB ({count} bytes)"

    lines = [f"device         {report['device']}"] if report["device"] else []
    dropped = f" (the {report['dropped']} before were dropped)" if report["dropped"] else ""
    lines += [
        f"events         {report['events']}{dropped}",
        f"peak live      {exactly(report['peak_live'])}",
    ]
    if report["unreliable"]:
        lines.append(
            f"{report['allocator']}'s row is left out, and these figures are unreliable: "
            f"{report['unreliable']}."
        )
    if report["allocator_peak_reserved"]:
        return "\n".join([*lines, "", _comparison(report)])
    rows = [("pool", "peak reserved", "ratio", "time")]
    if report["allocator_out_of_memory"] and not report["unreliable"]:
        rows.append((report["allocator"], "out of memory", "", ""))
    elif len(report["pools"]) == 1:
        (pool,) = report["pools"]
        lines += [
            f"peak reserved  {exactly(pool['peak_reserved'])}",
            f"ratio          {pool['ratio']:.3f}",
            f"time           {pool['seconds']:.3f} s",
        ]
        return "\n".join(lines)
    for pool in report["pools"]:
        if pool["error"]:
            rows.append((pool["pool"], "out of memory", "", ""))
        else:
            reserved = f"{pool['peak_reserved'] / 2**20:.1f} MiB"
            rows.append(
                (pool["pool"], reserved, f"{pool['ratio']:.3f}", f"{pool['seconds']:.3f} s")
            )
    return "\n".join([*lines, "", table(rows, "<>>>")])
