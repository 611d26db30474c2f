"""Reads CSV with the columns op, id and bytes. Every fault is a ValueError of one line."""

from __future__ import annotations

import csv
import io
import re
from array import array
from typing import NamedTuple

from devhal.cli._cells import SEPARATORS, filled_cells, quoted, split_cells, whole_number
from devhal.cli._fields import LARGEST
from devhal.cli._files import decode, is_compressed

_OPS = ("alloc", "free")


def parse_events(contents: bytes, path: str) -> bytes:
    """A file's events, each packed as a block's number and its bytes, which are 0 for a free."""
    if is_compressed(contents):
        raise ValueError(f"{path} is compressed or a workbook: unpack it, or save it as CSV")
    # Escapes keep a code page's different ids different. Editors add a lone LF byte to UTF-16.
    text = decode(contents, errors="backslashreplace").removesuffix(r"\x0a")
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = _Reader()
    try:
        for line in io.StringIO(text, newline=None):
            reader.read(line.removesuffix("\n").removeprefix("\ufeff"))  # Of joined files.
        if reader.layout is None:
            reader.number = 1
            first = quoted(re.split("[\r\n]", text, maxsplit=1)[0])
            raise ValueError(f"expected the header 'op,id,bytes', here or below, but found {first}")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, line {reader.number}: {error}") from None
    if not reader.events:
        raise ValueError(f"{path} holds no allocations")
    return reader.events.tobytes()


class _Layout(NamedTuple):
    separator: str
    op: int = 0
    id: int = 1
    size: int = 2
    columns: int = 3


def layout_of_header(line: str) -> _Layout | None:
    for separator in SEPARATORS:
        cells = split_cells(line.removeprefix("#").lower(), separator)
        if {"op", "id", "bytes"} <= set(cells):
            op, name, size = map(cells.index, ("op", "id", "bytes"))
            return _Layout(separator, op, name, size, len(cells))
    return None


def _layout_of_event(line: str) -> _Layout | None:
    """The layout of a file whose first event, sound or not, is this line. None for a title."""
    for separator in SEPARATORS:
        cells = filled_cells(line.lower(), separator)
        if separator == " " and not (0 < len(cells) <= 3 and cells[0] in _OPS):
            continue  # It may be a sentence that begins with "Free".
        if any(cell in _OPS for cell in cells) and any(re.match("[0-9]", cell) for cell in cells):
            return _Layout(separator)
    return None


class _Reader:
    def __init__(self) -> None:
        self.events = array("Q")
        self.layout: _Layout | None = None
        self.number = 0  # Of the line that was read last, or that is at fault.
        self._title: tuple[int, str] | None = None  # The first, and its line's number.
        self._live: dict[str, tuple[int, int, int]] = {}  # An id's block, bytes and line.
        self._live_bytes = 0

    def read(self, line: str) -> None:
        self.number += 1
        if self.layout is not None:
            self._read_row(line, self.layout)
            return
        self.layout = layout_of_header(line)
        if self.layout or line.lstrip(SEPARATORS + '"')[:1] in ("", "#") or line[:4] == "sep=":
            return
        self.layout = _layout_of_event(line)
        if self.layout is None:
            self._title = self._title or (self.number, line)
        elif self._title is None:
            self._read_row(line, self.layout)
        else:  # With no header after it, a title cannot be told from a damaged event.
            self.number, title = self._title
            raise ValueError(
                f"{quoted(title)} is not an event: if it is a title, put the header "
                "'op,id,bytes' between it and the events"
            )

    def _read_row(self, line: str, layout: _Layout) -> None:
        cells = filled_cells(line, layout.separator)
        if not cells or cells[0] == "\x1a":  # DOS ends a file with that character.
            return
        cells += [""] * (layout.columns - len(cells))
        op = cells[layout.op].lower()
        # An id or a note may begin with "#" too.
        if cells[0].startswith("#") and (layout.size == 0 or op not in _OPS):
            return
        if cells[0].startswith("# ") and layout.id == 0:
            return
        if len(cells) > layout.columns:
            raise ValueError(
                f"{quoted(line)} has {len(cells)} cells, but there are {layout.columns} columns"
            )
        if op == "alloc":
            self._allocate(cells[layout.id], cells[layout.size])
        elif op == "free":
            self._free(cells[layout.id])
        elif layout_of_header(line) is None:
            raise ValueError(f"the op is {quoted(cells[layout.op])}, not 'alloc' or 'free'")

    def _allocate(self, name: str, cell: str) -> None:
        if not name or not cell:
            raise ValueError("an alloc needs an id and its bytes")
        size = whole_number(cell)
        if size > LARGEST or self._live_bytes >= 1 << 63:
            raise ValueError(f"{quoted(cell)} bytes are more than any device holds")
        if name in self._live:
            raise ValueError(f"block {quoted(name)} is still live from line {self._live[name][2]}")
        block = len(self.events) // 2
        self._live[name] = block, size, self.number
        self._live_bytes += size
        if size:
            self.events.extend((block, size))

    def _free(self, name: str) -> None:
        if name not in self._live:
            raise ValueError(f"block {quoted(name)} is freed, but it is not live")
        block, size, _ = self._live.pop(name)
        self._live_bytes -= size
        if size:
            self.events.extend((block, 0))
