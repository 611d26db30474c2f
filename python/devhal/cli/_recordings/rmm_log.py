"""Reads what RMM's `logging_resource_adaptor` writes.

A log is of one device, which is named `gpu`. Empty requests are skipped. Where spaces separate the
cells, the action `allocate failure` must be in quotes.
"""

from __future__ import annotations

import re

from devhal.cli._cells import quoted, whole_number
from devhal.cli._recordings.history import Recording
from devhal.cli._recordings.table import Table

COLUMNS = ("pointer", "action", "size")
_POINTER = re.compile(r"(?:0x)?([0-9a-f]{1,16})|\(nil\)|nullptr", re.IGNORECASE)
_TIME = re.compile(r"([0-9]{1,2}):([0-9]{2}):([0-9]{2})[.:]([0-9]{1,9})")
_DAY = 24 * 3600 * 10**9


def _pointer(cell: str) -> int:
    if not (match := _POINTER.fullmatch(cell)):
        raise ValueError(f"{quoted(cell)} is not a pointer")
    return int(match[1] or "0", 16)


def _time(cell: str, previous: int | None) -> int | None:
    """The log has only the time of day, so a step back of many minutes is a new day."""
    if not (match := _TIME.fullmatch(cell)):
        return None
    seconds = (int(match[1]) * 60 + int(match[2])) * 60 + int(match[3])
    time = seconds * 10**9 + int(match[4].ljust(9, "0"))
    return time if previous is None else time + (previous - time + _DAY * 99 // 100) // _DAY * _DAY


def parse(table: Table, path: str) -> Recording:
    recording = Recording("RMM log", "RMM")
    history, time = recording.device("gpu"), None
    with table.naming_the_line(path):
        for row, _ in table.rows(COLUMNS):
            action, time = row["action"].lower(), _time(row.get("time", ""), time)
            if action not in ("allocate", "free", "allocate failure"):
                raise ValueError(
                    f"the action is {quoted(row['action'])}, not 'allocate', 'free' or "
                    "'allocate failure'"
                )
            pointer, size = _pointer(row["pointer"]), whole_number(row["size"])
            if action == "free":
                if pointer and size:
                    history.free(time, pointer, size)
            elif action == "allocate" and pointer:
                history.allocate(time, pointer, size)
            elif size:
                history.refuse(time, size)
    return recording
