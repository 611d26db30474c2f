"""The rows of another tool's CSV file, by the names of its columns."""

from __future__ import annotations

import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence

from devhal.cli._allocation_csv import layout_of_header
from devhal.cli._cells import SEPARATORS, filled_cells, quoted, split_cells
from devhal.cli._fields import DamageError
from devhal.cli._files import decode

_HEAD = 1 << 14  # The bytes in which a header is looked for.
# An empty row, a comment (but not a spreadsheet's #VALUE!), or the mark that ends a file of DOS.
_SKIPPED = re.compile(rf'[{SEPARATORS}"\x1a]*($|#\s)')


class Table:
    def __init__(self, contents: bytes, line: int, separator: str, header: list[str]) -> None:
        self._contents, self._separator, self._header = contents, separator, header
        self._header_line = self._line = line

    @contextlib.contextmanager
    def naming_the_line(self, path: str) -> Iterator[None]:
        """Adds the number of the latest row's line to an error."""
        try:
            yield
        except (ValueError, DamageError, csv.Error) as error:
            raise ValueError(f"{path}, line {self._line}: {error}") from None

    def rows(self, needed: Sequence[str]) -> Iterator[tuple[dict[str, str], str]]:
        """Each row's cells, and its line. A row may be longer than the header: neither RMM nor
        MindSpore quotes a cell that holds a comma."""
        header = self._header
        # Only the start of the next cell shows that the last needed one is whole.
        least = min(len(header), max(map(header.index, needed)) + 2)
        text = decode(self._contents)
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        lines = io.StringIO(text, newline=None)
        del text
        for self._line, line in enumerate(lines, 1):
            if self._line <= self._header_line or _SKIPPED.match(line):
                continue
            cells = split_cells(line.removesuffix("\n").removeprefix("\ufeff"), self._separator)
            if len(cells) < (least if line.endswith("\n") else len(header)):
                raise ValueError(
                    f"{quoted(line.rstrip())} is cut short: it has {len(cells)} of "
                    f"{len(header)} cells"
                )
            if cells[0].lower() != header[0] or not header[0]:  # Joined files repeat the header.
                yield dict(zip(header, cells, strict=False)), line


def find_table(contents: bytes, columns: Sequence[str]) -> Table | None:
    """None unless the file's header, which may come after titles, has all of `columns`."""
    lines = re.split(r"\r\n?|\n", decode(contents[:_HEAD]).lower())
    with contextlib.suppress(csv.Error):
        if any("bytes" in line and layout_of_header(line) for line in lines):
            return None
        for number, line in enumerate(lines, 1):
            for separator in SEPARATORS if columns[0] in line and "#" not in line else "":
                if set(columns) <= set(header := filled_cells(line, separator)):
                    return Table(contents, number, separator, header)
    return None
