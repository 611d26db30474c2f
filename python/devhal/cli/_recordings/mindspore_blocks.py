"""Reads the `memory_block.csv` of MindSpore's memory tracker, which has a row for each block."""

from __future__ import annotations

import re

from devhal.cli._cells import whole_number
from devhal.cli._fields import LARGEST
from devhal.cli._recordings.history import Recording
from devhal.cli._recordings.sites import most_telling, operator, source_line
from devhal.cli._recordings.table import Table

COLUMNS = ("start_time_stamp", "end_time_stamp", "size")
_FRAME = re.compile(r"File:([^;|]{0,1000});Line:([0-9]{1,9});Function:([^|]{0,1000})\|")
# The end of a block that was never freed is 2**63 - 1, which a spreadsheet rounds.
_NEVER = 9 * 10**18
_ROUNDED_NEVER = re.compile(r"9[.,]22[0-9]*[eE]\+?18")


def parse(table: Table, path: str) -> Recording:
    recording = Recording("MindSpore memory blocks", "MindSpore")
    # Each is a stamp, its place among the calls with that stamp, a row, a pool, bytes and a site.
    calls: list[tuple[int, int, int, str, int, int]] = []
    with table.naming_the_line(path):
        for number, (row, line) in enumerate(table.rows(COLUMNS)):
            if row["start_time_stamp"] == "-1":  # A part of a block that has a row of its own.
                continue
            start, size = whole_number(row["start_time_stamp"]), whole_number(row["size"])
            if size > LARGEST:
                raise ValueError(f"{size} bytes are more than any device holds")
            pool = row.get("pool_type", "")[:100] or "ascend:0"
            stack = [source_line(f, int(n), name) for f, n, name in _FRAME.findall(line)]
            frame = most_telling([*reversed(stack), operator(row.get("node_name", ""))])
            calls.append((start, 1, number, pool, size, recording.sites.number(frame)))
            cell = row["end_time_stamp"]
            end = _NEVER if _ROUNDED_NEVER.fullmatch(cell) else whole_number(cell)
            if end < start:
                raise ValueError(f"the block ends at {end}, before its start at {start}")
            if end < _NEVER:
                calls.append((end, 0 if end > start else 2, number, pool, 0, 0))
            stats = recording.device(pool).stats
            if peak := whole_number(row.get("actual_peak_memory") or "0"):
                stats["peak_reserved"] = max(peak, stats.get("peak_reserved", 0))
    for _, _, number, pool, size, site in sorted(calls):
        if size:
            recording.device(pool).allocate(None, number, size, site)
        else:
            recording.device(pool).free(None, number)
    return recording
