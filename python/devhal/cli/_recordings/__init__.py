"""Reads any recording of allocations as a `Snapshot`. Every fault is a ValueError of one line."""

from __future__ import annotations

import os
import re
import struct

from devhal.cli._allocation_csv import parse_events
from devhal.cli._fields import DamageError
from devhal.cli._files import decode, gunzip, is_json_object, read_bytes
from devhal.cli._recordings import mindspore_blocks, rmm_log, torch_snapshot, torch_trace
from devhal.cli._recordings.history import Recording
from devhal.cli._recordings.plain_pickle import is_pickle
from devhal.cli._recordings.table import find_table
from devhal.cli._snapshot_file import Snapshot, parse_snapshot

KINDS = (
    "a snapshot of devhal or PyTorch, a trace of PyTorch's profiler, a log of RMM, MindSpore's "
    "memory_block.csv, or a CSV file with the columns op, id, bytes"
)


def load(path: str | os.PathLike[str]) -> Snapshot:
    """A file's contents tell its kind; its name does not."""
    try:
        return _parse(read_bytes(path), os.fspath(path))
    except DamageError as damage:
        raise ValueError(f"{path} is damaged: {damage}") from None


def _parse(contents: bytes, path: str) -> Snapshot:
    if is_pickle(contents):
        return torch_snapshot.parse(contents, path)
    # Only the profiler compresses what it writes.
    unpacked = gunzip(contents, path) if contents.startswith(b"\x1f\x8b") else contents
    if is_json_object(unpacked) and torch_trace.is_trace(unpacked):
        return torch_trace.parse(decode(unpacked), path)
    if is_json_object(contents):
        return parse_snapshot(contents, path)
    for reader in (rmm_log, mindspore_blocks):
        if table := find_table(contents, reader.COLUMNS):
            recording: Recording = reader.parse(table, path)
            return recording.finish(path)
    try:
        return _parse_own_csv(contents, path)
    except ValueError:
        _refuse_other_kinds(contents, path)  # Only now, since a CSV file's title may be any text.
        raise


def _refuse_other_kinds(contents: bytes, path: str) -> None:
    if re.match(rb"\([dl]p[01]\n|[}\]]q[\0\1]", contents):
        raise ValueError(f"{path} is a pickle of protocol 0 or 1: save it with protocol 2 or later")
    if re.match(r'\s*\[\s*(\{\s*"|\]\s*$)', decode(contents[:4096])):
        raise ValueError(
            f"{path} is a JSON array: if it lists a profiler's events, put it in an object as "
            '{"traceEvents": [...]}'
        )


def _parse_own_csv(contents: bytes, path: str) -> Snapshot:
    recording = Recording("CSV of allocations", None)
    history = recording.device("")
    for block, size in struct.iter_unpack("QQ", parse_events(contents, path)):
        if size:
            history.allocate(None, block, size)
        else:
            history.free(None, block)
    return recording.finish(path)
