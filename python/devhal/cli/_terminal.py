"""How the subcommands print: text, tables, JSON and progress."""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Sequence


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """Text from a file could otherwise hold commands for the terminal, or hide part of itself."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count} B" if unit == "B" else f"{count:.2f} {unit}"
        count /= 1024
    return f"{count:.2f} TiB"


def table(rows: Sequence[Sequence[str]], alignment: str) -> str:
    """Rows in columns, each aligned as its character says: < or >."""
    widths = [max(len(row[column]) for row in rows) for column in range(len(alignment))]
    formats = "  ".join(f"{{:{side}{n}}}" for side, n in zip(alignment, widths, strict=True))
    return "\n".join(formats.format(*row).rstrip() for row in rows)


class Progress:
    """A line on standard error that says how far the work is, if that is a terminal."""

    _INTERVAL = 0.1
    _BAR = 20

    def __init__(self) -> None:
        self._shown = sys.stderr is not None and sys.stderr.isatty()
        self._step = ""
        self._drawn_at = -math.inf
        self._length = 0

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._length:
            self._draw("")

    def show(self, step: str, fraction: float | None = None) -> None:
        now = time.monotonic()
        if not self._shown or (step == self._step and now < self._drawn_at + self._INTERVAL):
            return
        self._step, self._drawn_at = step, now
        if fraction is None:
            self._draw(f"{step}...")
        else:
            self._draw(f"[{'#' * int(fraction * self._BAR):<{self._BAR}}] {fraction:4.0%} {step}")

    def _draw(self, line: str) -> None:
        line = line[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
        print(f"\r{line:<{self._length}}\r", end="", file=sys.stderr, flush=True)
        self._length = len(line)
