"""Make a web page of a memory recording, and print the call sites that hold most at its peak."""

from __future__ import annotations

import argparse
import webbrowser
from pathlib import Path
from typing import Any

from devhal.cli._recordings import KINDS, load
from devhal.cli._snapshot_file import Device, Snapshot
from devhal.cli._terminal import Progress, add_json_flag, print_json, printable, size, table
from devhal.cli.viewer import is_page, make_page

_SITES_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help=KINDS)
    parser.add_argument(
        "-o", "--output", metavar="HTML", type=Path, help="by default, FILE's name with .html"
    )
    parser.add_argument("--open", action="store_true", help="show the page in a browser")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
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


def _summarize(snapshot: Snapshot, device: Device) -> dict[str, Any]:
    shares = zip(*(device.peak_sites[k].tolist() for k in ("site", "bytes", "blocks")), strict=True)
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
        "peak_sites": [
            {"site": snapshot.sites[site], "bytes": held, "blocks": blocks}
            for site, held, blocks in shares
            if device.recorded or snapshot.allocator
        ],
    }


def _name(site: dict[str, Any] | None) -> str:
    if site is None:
        return "(unknown, or before the recording)"
    line = f":{site['line']}" if site["line"] else ""
    function = f" in {site['function']}" if site["function"] else ""
    return f"{site['file']}{line}{function}".replace("\n", "\\n")


def _as_text(snapshot: Snapshot, device: dict[str, Any]) -> str:
    name = f"{device['device']}: " if device["device"] else ""
    reserved = "" if device["reserved"] is None else f" and {size(device['reserved'])} reserved"
    lines = [
        f"{name}{size(device['peak_live'])} live at the peak; at the end "
        f"{size(device['live'])} live{reserved}"
    ]
    rows = [
        (f"  {size(share['bytes'])}", f"{share['blocks']} x", _name(share["site"]))
        for share in device["peak_sites"][:_SITES_SHOWN]
    ]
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
