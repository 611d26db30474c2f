"""The cells of a line of CSV, as programs and spreadsheets write them."""

from __future__ import annotations

import csv
import re

SEPARATORS = ",;\t| "
_PLAIN = re.compile(r"[!#-\[\]-~]+")  # ASCII with no blank, quote or escape.
# Such as 1,234,567 and 12,34,567, and the same with blanks for marks.
_GROUPED = re.compile(
    r"[1-9][0-9]{0,2}([,.'_]) *(?:[0-9]{2,3} *\1 *)*[0-9]{3} *"
    r"|(?: +[0-9]+|[1-9][0-9]{0,2}(?= ))(?:(?: +[0-9]{2,3})* +[0-9]{3})? *"
)
_NO_BREAK_SPACE = re.compile(r"[\xa0\u202f]|\\xa0")  # The last is a code page's, escaped.
_ZERO_FRACTION = re.compile(r"([^.]*)\.0*|([^,]*),0*")
_SCIENTIFIC = re.compile(r"([0-9])[.,]([0-9]+)[eE]\+?([0-9]{1,3})")


def quoted(text: str) -> str:
    return f"'{text[:80]}...'" if len(text) > 80 else f"'{text}'"


def split_cells(line: str, separator: str) -> list[str]:
    """Each line is split alone, so that a stray quote in a title cannot swallow the next ones."""
    if _PLAIN.fullmatch(line):
        return line.split(separator)
    if separator == " ":
        line = line.replace("\t", " ")
    elif separator != "\t":
        line = line.replace('\t"', ' "')  # Before a quote, csv skips only spaces.
    row = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [_NO_BREAK_SPACE.sub(" ", cell).strip(" \t") for cell in row]


def filled_cells(line: str, separator: str) -> list[str]:
    cells = split_cells(line, separator)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _ungrouped(text: str) -> str:
    return re.sub("[^0-9]", "", text) if _GROUPED.fullmatch(text) else text


def whole_number(cell: str) -> int:
    """A whole number as spreadsheets write one: 4096, 4,096, 4 096, 4096.0 or 4.096E+03."""
    text = cell.removeprefix("+").replace("\u2019", "'")
    if text.isdigit():
        pass
    elif re.match("[0-9].*[eE]", text):
        match = _SCIENTIFIC.fullmatch(text)
        if not match or not len(match[2].rstrip("0")) <= int(match[3]) <= len(match[2]):
            raise ValueError(f"{quoted(cell)} may have lost digits: save it as a plain number")
        text = match[1] + match[2][: int(match[3])]
    elif match := _ZERO_FRACTION.fullmatch(text):
        if not _GROUPED.fullmatch(text):
            text = match[1] or match[2] or ""
        elif match[1]:
            raise ValueError(
                f"{quoted(cell)} could be {match[1]} or {_ungrouped(text)}: save it as a plain "
                "number"
            )
    text = _ungrouped(text)
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f"{quoted(cell)} is not a whole number")
    text = text.lstrip("0") or "0"
    if len(text) > 20 or int(text) >= 1 << 64:
        raise ValueError(f"{quoted(cell)} is too large")
    return int(text)
