"""Show the dump that a failed op left, or list the dumps in a folder."""

from __future__ import annotations

import argparse
import textwrap
import warnings
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from devhal.cli._files import parse_document, read_bytes
from devhal.cli._terminal import add_json_flag, print_json, printable

_MANIFEST = "dump.json"
_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", metavar="DIR", type=Path, help="a dump that an error named, or the folder above"
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    """Print a dump with a summary of each operand's values, or list a folder's dumps.

    The JSON is the dump's `dump.json`, with `min`, `max`, `nan` and `infinite` added to each saved
    operand. For a folder it has `dumps`, each with `folder` and either `error` or the reason that
    it is `unreadable`.
    """
    path: Path = arguments.folder
    try:
        if path.name == _MANIFEST or path.is_file():
            report, text = _show(path)
        elif (path / _MANIFEST).exists():
            report, text = _show(path / _MANIFEST)
        else:
            report, text = _list(path)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    if arguments.json:
        print_json(report)
    else:
        print(printable(text))


def _read(path: Path) -> dict[str, Any]:
    return parse_document(read_bytes(path), path, "dump", _VERSION)


def _show(path: Path) -> tuple[dict[str, Any], str]:
    manifest = _read(path)
    try:
        lines = [
            f"op      {manifest['op'] or '(the whole device failed)'}",
            f"stream  {manifest['stream']}",
            f"time    {datetime.fromtimestamp(manifest['time'])}, in process {manifest['pid']}",
            f"error   {textwrap.indent(manifest['error'], ' ' * 8).lstrip()}",
        ]
        for operand in manifest["operands"]:
            summary, text = _values(path.parent, operand)
            operand.update(summary)
            lines += [
                f"\n{operand['role']}: {operand['dtype']} {tuple(operand['shape'])} "
                f"on {operand['device']}",
                textwrap.indent(text, "  "),
            ]
    except (KeyError, TypeError, AttributeError, OverflowError, ValueError, OSError) as error:
        raise ValueError(f"{path} is damaged: {error!r:.200}") from None
    return manifest, "\n".join(lines)


def _values(folder: Path, operand: dict[str, Any]) -> tuple[dict[str, Any], str]:
    if "file" not in operand:
        return {}, f"not saved: {operand['missing']}"
    name = Path(operand["file"]).name
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            array = np.load(folder / name, mmap_mode="r", allow_pickle=False)
        if array.dtype.kind not in "biufc" or array.real.itemsize > 8:
            raise TypeError(f"no dump holds the dtype {array.dtype}")
    except Exception as error:  # NumPy reads the header as Python source, and lets any error out.
        return {"missing": str(error)}, f"{name} cannot be read: {error}"
    if array.dtype.kind == "c":  # Shown as pairs of floats, which have an order.
        array = np.stack([array.real, array.imag], axis=-1)
    finite = array[np.isfinite(array)]
    summary = {
        "min": finite.min().item() if finite.size else None,
        "max": finite.max().item() if finite.size else None,
        "nan": int(np.isnan(array).sum()),
        "infinite": int(np.isinf(array).sum()),
    }
    facts = [f"from {finite.min()} to {finite.max()}"] if finite.size else []
    if finite.size < array.size:
        facts.append(f"{summary['nan']} NaN, {summary['infinite']} infinite")
    values = np.array2string(array, threshold=24, edgeitems=2)
    return summary, f"{name}: {'; '.join(facts) or 'empty'}\n{values}"


def _list(folder: Path) -> tuple[dict[str, Any], str]:
    dumps, lines = [], []
    for dump in sorted(folder.iterdir()):
        if dump.name.startswith("dump-"):
            try:
                entry = {"error": str(_read(dump / _MANIFEST).get("error"))}
                first_line = entry["error"].partition("\n")[0]
            except ValueError as error:
                entry, first_line = {"unreadable": str(error)}, f"({error})"
            dumps.append({"folder": str(dump), **entry})
            lines.append(f"{dump}  {first_line}")
    if not dumps:
        raise ValueError(f"{folder} holds no dump; give the folder that the error names")
    return {"dumps": dumps}, "\n".join(lines)
