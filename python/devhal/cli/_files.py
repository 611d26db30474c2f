"""Reads files, and the JSON that devhal writes. Every fault is a ValueError of one line."""

from __future__ import annotations

import gzip
import io
import json
import math
import os
import re
import zlib
from typing import Any

import devhal
from devhal.cli._terminal import size

_GROWTH = 8  # Parsing takes about this many bytes of memory for each byte of a file.
_MOST_PACKING = 200  # Ten times what gzip makes of a profiler's trace.


def _memory() -> int:
    """All that the host, or the process's control group, has."""
    return devhal.memory_info(device="cpu")[1]


def _read_at_most(file: io.BufferedIOBase, most: int) -> bytes | None:
    contents = io.BytesIO()
    while contents.write(file.read(1 << 20)):
        if contents.tell() > most:
            return None
    return contents.getvalue()


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """A stream may never end, so it is cut off while there is still memory to say so."""
    room = _memory() if os.path.isfile(path) else _memory() // _GROWTH
    try:
        with open(path, "rb") as file:
            contents = _read_at_most(file, room) if os.stat(path).st_size <= room else None
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if contents is None:
        raise ValueError(f"{path} is too large: the host has the memory to read {size(room)}")
    return contents


def gunzip(contents: bytes, path: object) -> bytes:
    most = min(_memory() // _GROWTH, max(_MOST_PACKING * len(contents), 64 << 20))
    try:
        unpacked = _read_at_most(gzip.GzipFile(fileobj=io.BytesIO(contents)), most)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is compressed, and damaged or cut short: {error}") from None
    if unpacked is None:
        raise ValueError(f"{path} is too large: it unpacks to more than {size(most)}")
    return unpacked


def is_compressed(contents: bytes) -> bool:
    """Whether a file begins as those of gzip, zip, Zstandard and xz do."""
    return contents.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ"))


def decode(contents: bytes, errors: str = "replace") -> str:
    """The first bytes tell UTF-8 from UTF-16. A guess from the letters fails on short tables."""
    return contents.decode(json.detect_encoding(contents), errors)


def is_json_object(contents: bytes) -> bool:
    """Whether a file begins as one does."""
    return re.match(r'\s*\{\s*("|\}|$)', decode(contents[:4096])) is not None


def _finite(text: str) -> float:
    """JSON has no other numbers, so they could not be written out again."""
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.40} is not a finite number")
    return number


def parse_document(contents: bytes, path: object, kind: str, version: int) -> dict[str, Any]:
    """The object in a file whose format is `devhal-KIND`."""
    if is_compressed(contents):
        raise ValueError(f"{path} is compressed: unpack it first")
    text = decode(contents)
    try:
        document = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        if not text.strip():
            raise ValueError(f"{path} is damaged: it is empty") from None
        if not text.lstrip().startswith(("{", "[")):
            raise ValueError(f"{path} is not a {kind} of devhal: it is not JSON") from None
        short = text.count("{") > text.count("}")
        raise ValueError(f"{path} is damaged{' or cut short' if short else ''}: {error}") from None
    if not isinstance(document, dict) or document.get("format") != f"devhal-{kind}":
        raise ValueError(f"{path} is not a {kind} of devhal{_hint(document)}")
    found = document.get("version")
    if type(found) is not int or found < 1:
        raise ValueError(f"{path} is damaged: its version is {found!r:.40}")
    if found > version:
        raise ValueError(
            f"{path} has version {found}, and this devhal reads version {version}; upgrade devhal"
        )
    return document


def _hint(document: object) -> str:
    if not isinstance(document, dict):
        return ""
    if "traceEvents" in document:
        return ": it is a timeline, which Perfetto opens"
    if document.get("format") == "devhal-dump":
        return ": it is a dump, for devhal dump"
    return ": it is for devhal view" if document.get("format") == "devhal-snapshot" else ""
