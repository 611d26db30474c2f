"""Builds the memory viewer: one HTML page that holds its data, styles and code."""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from devhal.cli._snapshot_file import Device, Snapshot
from devhal.cli._terminal import printable

_SCRIPTS = ("text", "memory", "groups", "canvas", "chart", "map", "table", "page")
_GENERATOR = b'<meta name="generator" content="devhal view">'


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(1024)


def _columns(device: Device) -> dict[str, NDArray[Any]]:
    """What memory.js reads. A range is the memory behind one base address; an edge is a place in
    one where a mapping begins or ends."""
    blocks, mappings = device.blocks, device.mappings
    bases = np.unique(mappings["base"])
    ranges = np.tile(np.searchsorted(bases, mappings["base"]), 2)
    offsets, ranks = np.unique(
        np.concatenate([mappings["offset"], mappings["offset"] + mappings["bytes"]]),
        return_inverse=True,
    )
    edges, edge_of = np.unique(ranges * len(offsets) + ranks, return_inverse=True)
    edge_range, edge_rank = np.divmod(edges, max(len(offsets), 1))
    first_edge, last_edge = np.split(edge_of, 2)
    reals = {
        "times": device.times,
        "blockOffset": blocks["offset"],
        "blockBytes": blocks["bytes"],
        "edgeOffset": offsets[edge_rank],
        "failureBytes": device.failures["bytes"].view(np.uint64),
        "peakBytes": device.peak_sites["bytes"],
    }
    integers = {
        "blockRange": np.searchsorted(bases, blocks["base"]),
        "blockSite": blocks["site"],
        "blockPool": blocks["pool"],
        "blockBorn": blocks["born"],
        "blockDied": blocks["died"],
        "blockFreedBy": blocks["freed_by"],
        "edgeRange": edge_range,
        "mappingFirst": first_edge,
        "mappingLast": last_edge,
        "mappingMoment": mappings["moment"],
        "mappingSign": mappings["sign"],
        "failureMoment": device.failures["moment"],
        "failureSite": device.failures["site"],
        "peakSite": device.peak_sites["site"],
        "peakBlocks": device.peak_sites["blocks"],
    }
    return {
        "bases": bases.astype("<u8"),
        **{name: column.astype("<f8") for name, column in reals.items()},
        **{name: column.astype("<i4") for name, column in integers.items()},
    }


def _pack(device: Device) -> dict[str, Any]:
    columns = _columns(device)  # The wide ones come first, so each is aligned.
    data = zlib.compress(b"".join(column.tobytes() for column in columns.values()), 1)
    return {
        "name": printable(device.name),
        "stats": device.stats,
        "recorded": device.recorded,
        "timed": device.timed,
        "placed": device.placed,
        "dropped": device.dropped,
        "peak": {
            "bytes": device.peak_bytes,
            "time": device.peak_time,
            "moment": device.peak_moment,
        },
        "layout": [(name, column.dtype.kind, len(column)) for name, column in columns.items()],
        "data": base64.b64encode(data).decode(),
    }


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def make_page(snapshot: Snapshot, title: str) -> str:
    def part(name: str) -> str:
        return files(__name__).joinpath(name).read_text(encoding="utf-8")

    main = snapshot.main_device()
    data = {
        "title": printable(title),
        "kind": snapshot.kind,
        "howToRecord": snapshot.how_to_record(),
        "time": snapshot.time,
        "pid": snapshot.pid,
        "error": printable(snapshot.error or ""),
        "sites": [
            site and [printable(site["file"]), site["line"], printable(site["function"])]
            for site in snapshot.sites
        ],
        "pools": [name and printable(name) for name in snapshot.pools],
        "devices": [_pack(device) for device in snapshot.devices],
        "main": [device is main for device in snapshot.devices].index(True) if main else 0,
    }
    style = part("page.css")
    script = "\n".join(['"use strict";', *(part(f"{name}.js") for name in _SCRIPTS)])
    return Template(part("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        style=style,
        script=script,
        # With no "<", nothing in a name can end the element or open a comment.
        data=json.dumps(data).replace("<", "\\u003c"),
    )
