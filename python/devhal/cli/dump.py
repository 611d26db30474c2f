"""Show the dump that a failed op left, or list the dumps in a folder."""

from __future__ import annotations

import argparse
import json
import textwrap
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

_MANIFEST = "dump.json"
_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="a dump that an error named, or the folder above"
    )


def run(arguments: argparse.Namespace) -> None:
    folder: Path = arguments.folder
    if folder.name == _MANIFEST:
        folder = folder.parent
    try:
        text = _show(folder) if (folder / _MANIFEST).exists() else _list(folder)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    # An error's text could otherwise hold commands for the terminal.
    print("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text))


def _read(folder: Path) -> dict[str, Any]:
    path = folder / _MANIFEST
    try:
        manifest = json.loads(path.read_text(encoding="utf-8", errors="replace"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != "devhal-dump":
        raise ValueError(f"{path} is not a dump of devhal")
    if manifest.get("version") != _VERSION:
        raise ValueError(
            f"{path} has version {manifest.get('version')}, and this devhal reads version "
            f"{_VERSION}; upgrade devhal"
        )
    return manifest


def _show(folder: Path) -> str:
    manifest = _read(folder)
    try:
        lines = [
            f"op      {manifest['op'] or '(the whole device failed)'}",
            f"stream  {manifest['stream']}",
            f"time    {datetime.fromtimestamp(manifest['time'])}, in process {manifest['pid']}",
            f"error   {textwrap.indent(manifest['error'], ' ' * 8).lstrip()}",
        ]
        for operand in manifest["operands"]:
            lines += [
                f"\n{operand['role']}: {operand['dtype']} {tuple(operand['shape'])} "
                f"on {operand['device']}",
                textwrap.indent(_values(folder, operand), "  "),
            ]
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{folder / _MANIFEST} is damaged: {error!r}") from None
    return "\n".join(lines)


def _values(folder: Path, operand: dict[str, Any]) -> str:
    if "file" not in operand:
        return f"not saved: {operand['missing']}"
    name = Path(operand["file"]).name
    try:
        array = np.load(folder / name, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        return f"{name} cannot be read: {error}"
    finite = array[np.isfinite(array)]
    summary = f"{name}: from {finite.min()} to {finite.max()}" if finite.size else f"{name}: empty"
    if finite.size < array.size:
        counts = f"{np.isnan(array).sum()} NaN, {np.isinf(array).sum()} infinite"
        summary = f"{summary}; {counts}" if finite.size else f"{name}: {counts}"
    return f"{summary}\n{np.array2string(array, threshold=24, edgeitems=2)}"


def _list(folder: Path) -> str:
    lines = []
    for dump in sorted(folder.iterdir()):
        if dump.name.startswith("dump-"):
            try:
                first_line = str(_read(dump).get("error")).partition("\n")[0]
            except (OSError, ValueError) as error:
                first_line = f"({error})"
            lines.append(f"{dump}  {first_line}")
    if not lines:
        raise ValueError(f"{folder} holds no dump; give the folder that the error names")
    return "\n".join(lines)
