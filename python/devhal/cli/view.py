"""Make a web page of a memory recording, and print the call sites that hold most at its peak."""

from __future__ import annotations

import argparse
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from devhal.cli._recordings import KINDS, load
from devhal.cli._snapshot_file import Columns, Device, Snapshot
from devhal.cli._terminal import Progress, add_json_flag, print_json, printable, size, table
from devhal.cli.viewer import is_page, make_page

_ROWS_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help=KINDS)
    parser.add_argument(
        "-o",
        "--output",
        metavar="HTML",
        type=Path,
        help="the page to write; by default, FILE's name with .html",
    )
    parser.add_argument("--open", action="store_true", help="show the page in a browser")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    """Write the page, and print the call sites and pools that hold most at the peak.

    The JSON has `page`, `error` and `devices`. A device has `device`, `recorded`, `events`,
    `dropped`, `refused` (how many kept events are `out_of_memory`), `live`, `reserved`,
    `peak_live`, `unreliable` (how the file contradicts itself), `peak_sites` (each with `site`,
    `bytes` and `blocks`) and `peak_pools` (each with `pool`, `bytes` and `blocks`).
    """
    source: Path = arguments.file
    with Progress() as progress:
        progress.show("reading the snapshot")
        snapshot = load(source)
        page = _destination(source, arguments.output)
        progress.show("writing the page")
        try:
            page.write_text(make_page(snapshot, source.name), encoding="utf-8")
        except OSError as error:
            raise ValueError(f"cannot write {page}: {error.strerror}; use --output") from None
    devices = [_summarize(snapshot, device) for device in snapshot.devices]
    if arguments.json:
        print_json({"page": str(page), "error": snapshot.error, "devices": devices})
    else:
        parts = [snapshot.error, *(_as_text(snapshot, each) for each in devices), f"wrote {page}"]
        print(printable("\n\n".join(filter(None, parts))))
    if arguments.open and not webbrowser.open(page.absolute().as_uri()):
        raise ValueError(f"no browser was found; open {page} yourself")


def _destination(source: Path, chosen: Path | None) -> Path:
    page = chosen or (source.with_suffix(".html") if source.is_file() else Path("snapshot.html"))
    if page.exists() and page.samefile(source):
        raise ValueError(f"{page} is the snapshot itself; name another file with --output")
    if chosen is None and page.exists() and not is_page(page):
        raise ValueError(f"{page} exists, and is no page of devhal view; name one with --output")
    return page


def _listed(shares: Columns, key: str, names: Sequence[object]) -> list[dict[str, Any]]:
    rows = zip(*(shares[column].tolist() for column in (key, "bytes", "blocks")), strict=True)
    return [{key: names[index], "bytes": held, "blocks": blocks} for index, held, blocks in rows]


def _summarize(snapshot: Snapshot, device: Device) -> dict[str, Any]:
    has_sites = device.recorded or snapshot.allocator
    pools = device.peak_pools() if len(snapshot.pools) > 1 else None
    return {
        "device": device.name or None,
        "recorded": device.recorded,
        "events": device.events,
        "dropped": device.dropped,
        "refused": len(device.failures["bytes"]),
        "live": device.stats["allocated"],
        "reserved": device.stats.get("reserved"),
        "peak_live": device.peak_bytes if device.recorded else device.stats["peak_allocated"],
        "unreliable": device.unreliable,
        "peak_sites": _listed(device.peak_sites, "site", snapshot.sites) if has_sites else [],
        "peak_pools": _listed(pools, "pool", snapshot.pools) if pools else [],
    }


def _site_name(site: dict[str, Any] | None) -> str:
    if site is None:
        return "(unknown, or before the recording)"
    line = f":{site['line']}" if site["line"] else ""
    function = f" in {site['function']}" if site["function"] else ""
    return f"{site['file']}{line}{function}".replace("\n", "\\n")


def _pool_name(pool: str | None) -> str:
    return "(no pool)" if pool is None else f"pool {pool!r}"


def _as_text(snapshot: Snapshot, device: dict[str, Any]) -> str:
    name = f"{device['device']}: " if device["device"] else ""
    reserved = "" if device["reserved"] is None else f" and {size(device['reserved'])} reserved"
    lines = [
        f"{name}{size(device['peak_live'])} live at the peak; at the end "
        f"{size(device['live'])} live{reserved}"
    ]
    for key, name_of in (("site", _site_name), ("pool", _pool_name)):
        rows = [
            (f"  {size(share['bytes'])}", f"{share['blocks']} x", name_of(share[key]))
            for share in device[f"peak_{key}s"][:_ROWS_SHOWN]
        ]
        if rows and key == "pool":
            lines.append("  By pool:")
        if rows:
            lines.append(table(rows, ">><"))
    if device["unreliable"]:
        lines.append(f"  These figures are unreliable: {device['unreliable']}.")
    if device["refused"]:
        lines.append(f"  Requests refused for lack of memory: {device['refused']}.")
    if not device["recorded"]:
        lines.append(
            f"  Not recorded: for call sites and events, run with {snapshot.how_to_record()}."
        )
    if device["dropped"]:
        lines.append(f"  The first {device['dropped']} events were dropped; raise memory_history.")
    return "\n".join(lines)
