"""Reads CSV with the columns op, id and bytes. Every fault is a ValueError of one line."""

from __future__ import annotations

import csv
import io
import re
from array import array
from typing import NamedTuple

from devhal.cli._files import decode, is_compressed

_SEPARATORS = ",;\t| "
_OPS = ("alloc", "free")
_LARGEST_BLOCK = 1 << 47
# Such as 1,234,567 and 12,34,567, and the same with blanks for marks.
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}([,.'_]) *(?:[0-9]{2,3} *\1 *)*[0-9]{3} *"
    r"|(?: +[0-9]+|[1-9][0-9]{0,2}(?= ))(?:(?: +[0-9]{2,3})* +[0-9]{3})? *"
)
_NO_BREAK_SPACE = re.compile(r"[\xa0\u202f]|\\xa0")  # The last is a code page's, escaped.
_ZERO_FRACTION = re.compile(r"([^.]*)\.0*|([^,]*),0*")
_SCIENTIFIC = re.compile(r"([0-9])[.,]([0-9]+)[eE]\+?([0-9]{1,3})")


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
            first = _quoted(re.split("[\r\n]", text, maxsplit=1)[0])
            raise ValueError(f"expected the header 'op,id,bytes', here or below, but found {first}")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}, line {reader.number}: {error}") from None
    if not reader.events:
        raise ValueError(f"{path} holds no allocations")
    return reader.events.tobytes()


def _quoted(text: str) -> str:
    return f"'{text[:80]}...'" if len(text) > 80 else f"'{text}'"


def _cells(line: str, separator: str) -> list[str]:
    """Each line is split alone, so that a stray quote in a title cannot swallow the next ones."""
    if separator == " ":
        line = line.replace("\t", " ")
    elif separator != "\t":
        line = line.replace('\t"', ' "')  # Before a quote, csv skips only spaces.
    row = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [_NO_BREAK_SPACE.sub(" ", cell).strip(" \t") for cell in row]


def _filled_cells(line: str, separator: str) -> list[str]:
    cells = _cells(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _ungrouped(text: str) -> str:
    return re.sub("[^0-9]", "", text) if _GROUPED.fullmatch(text) else text


def _count(cell: str) -> int:
    """A whole number as spreadsheets write one: 4096, 4,096, 4 096, 4096.0 or 4.096E+03."""
    text = cell.removeprefix("+").replace("\u2019", "'")
    if text.isdigit():
        pass
    elif re.match("[0-9].*[eE]", text):
        match = _SCIENTIFIC.fullmatch(text)
        if not match or not len(match[2].rstrip("0")) <= int(match[3]) <= len(match[2]):
            raise ValueError(f"{_quoted(cell)} may have lost digits: save it as a plain number")
        text = match[1] + match[2][: int(match[3])]
    elif match := _ZERO_FRACTION.fullmatch(text):
        if not _GROUPED.fullmatch(text):
            text = match[1] or match[2] or ""
        elif match[1]:
            raise ValueError(
                f"{_quoted(cell)} could be {match[1]} or {_ungrouped(text)}: save it as a plain "
                "number"
            )
    text = _ungrouped(text)
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f"{_quoted(cell)} is not a whole number")
    text = text.lstrip("0") or "0"
    if len(text) > 20 or int(text) >= 1 << 64:
        raise ValueError(f"{_quoted(cell)} is too large")
    return int(text)


class _Layout(NamedTuple):
    separator: str
    op: int = 0
    id: int = 1
    size: int = 2
    columns: int = 3


def _layout_of_header(line: str) -> _Layout | None:
    for separator in _SEPARATORS:
        cells = _cells(line.removeprefix("#").lower(), separator)
        if {"op", "id", "bytes"} <= set(cells):
            op, name, size = map(cells.index, ("op", "id", "bytes"))
            return _Layout(separator, op, name, size, len(cells))
    return None


def _layout_of_event(line: str) -> _Layout | None:
    """The layout of a file whose first event, sound or not, is this line. None for a title."""
    for separator in _SEPARATORS:
        cells = _filled_cells(line.lower(), separator)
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
        self.layout = _layout_of_header(line)
        if self.layout or line.lstrip(_SEPARATORS + '"')[:1] in ("", "#") or line[:4] == "sep=":
            return
        self.layout = _layout_of_event(line)
        if self.layout is None:
            self._title = self._title or (self.number, line)
        elif self._title is None:
            self._read_row(line, self.layout)
        else:  # With no header after it, a title cannot be told from a damaged event.
            self.number, title = self._title
            raise ValueError(
                f"{_quoted(title)} is not an event: if it is a title, put the header "
                "'op,id,bytes' between it and the events"
            )

    def _read_row(self, line: str, layout: _Layout) -> None:
        cells = _filled_cells(line, layout.separator)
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
                f"{_quoted(line)} has {len(cells)} cells, but there are {layout.columns} columns"
            )
        if op == "alloc":
            self._allocate(cells[layout.id], cells[layout.size])
        elif op == "free":
            self._free(cells[layout.id])
        elif _layout_of_header(line) is None:
            raise ValueError(f"the op is {_quoted(cells[layout.op])}, not 'alloc' or 'free'")

    def _allocate(self, name: str, cell: str) -> None:
        if not name or not cell:
            raise ValueError("an alloc needs an id and its bytes")
        size = _count(cell)
        if size > _LARGEST_BLOCK or self._live_bytes >= 1 << 63:
            raise ValueError(f"{_quoted(cell)} bytes are more than any device holds")
        if name in self._live:
            raise ValueError(f"block {_quoted(name)} is still live from line {self._live[name][2]}")
        block = len(self.events) // 2
        self._live[name] = block, size, self.number
        self._live_bytes += size
        if size:
            self.events.extend((block, size))

    def _free(self, name: str) -> None:
        if name not in self._live:
            raise ValueError(f"block {_quoted(name)} is freed, but it is not live")
        block, size, _ = self._live.pop(name)
        self._live_bytes -= size
        if size:
            self.events.extend((block, 0))
