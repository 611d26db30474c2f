"""Reads what `torch.cuda.memory._dump_snapshot` writes.

A block is live until its `free_completed`, or its `free_requested` if the first kind was skipped.
A block whose free is still pending at the end is live.

The state at the start is worked out from the segments at the end. So the trace may begin in
mid-run or have lost its oldest entries, and segments may be expandable. A `segment_alloc` that was
skipped may only look like a segment from before the recording.
"""

from __future__ import annotations

import re
from typing import Any

from devhal.cli._fields import field, natural, require
from devhal.cli._recordings.history import History, Recording
from devhal.cli._recordings.plain_pickle import load_plain
from devhal.cli._recordings.sites import Frame, most_telling, operator, source_line
from devhal.cli._snapshot_file import Snapshot

_SIGNS = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}
_BACKWARD_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w+Backward\d*|AccumulateGrad)::")
_PINNED = "cpu_pinned:0"


def parse(contents: bytes, path: str) -> Snapshot:
    document = load_plain(contents, path)
    if isinstance(document, list):  # From `torch.cuda.memory_snapshot()`.
        document = {"segments": document}
    if not isinstance(document, dict) or "segments" not in document:
        raise ValueError(f"{path} is not a memory snapshot of PyTorch: it has no 'segments'")
    reader = _Reader(most_records=len(contents))
    for segment in reader.records(document, "segments"):
        reader.read_segment(f"gpu:{natural(segment, 'device', 0)}", segment)
    for segment in reader.records(document, "host_segments"):
        reader.read_segment(_PINNED, segment)
    for number, trace in enumerate(reader.records(document, "device_traces")):
        require(isinstance(trace, list), "a device's trace is not a list")
        reader.read_trace(f"gpu:{number}", trace)
    reader.read_trace(_PINNED, field(document, "host_traces", list, []))
    reader.read_active_blocks()
    return reader.recording.finish(path)


class _Reader:
    def __init__(self, most_records: int) -> None:
        self.recording = Recording("PyTorch memory snapshot", "PyTorch")
        self._records_left = most_records
        self._active: dict[str, dict[int, object]] = {}  # Each device's last blocks, by address.
        # Events share their lists of frames, and lists their frames. Both are kept by `id`.
        self._sites: dict[int, int] = {}
        self._frames: dict[int, Frame] = {}

    def records(self, holder: object, key: str) -> list[Any]:
        return self._counted(field(holder, key, list, []))

    def _counted(self, records: list[Any]) -> list[Any]:
        self._records_left -= len(records)
        require(self._records_left >= 0, "its lists repeat, to more records than it has bytes")
        return records

    def read_segment(self, device: str, segment: object) -> None:
        history, address = self.recording.device(device), field(segment, "address", int)
        history.recorded = False  # Until its trace is read.
        history.segment_at_end(address, natural(segment, "total_size"))
        active = self._active.setdefault(device, {})
        for block in self.records(segment, "blocks"):
            if field(block, "state", str) != "inactive":
                active[address] = block
            address += natural(block, "size")

    def _pending_frees(self, device: str, trace: list[Any]) -> set[int]:
        """The indexes of the `free_requested` entries whose blocks were still held at the end."""
        latest = {
            field(entry, "addr", int): index
            for index, entry in enumerate(trace)
            if entry["action"] == "free_requested"
        }
        return {
            latest[address]
            for address, block in self._active.get(device, {}).items()
            if address in latest and field(block, "state", str) != "active_allocated"
        }

    def read_trace(self, device: str, trace: list[Any]) -> None:
        actions = [field(entry, "action", str) for entry in self._counted(trace)]
        # A block cannot be reused until other streams have finished with it.
        frees = "free_completed" if "free_completed" in actions else "free_requested"
        if not trace:
            return
        history = self.recording.device(device)
        history.recorded = True
        pending = self._pending_frees(device, trace) if frees == "free_requested" else set()
        for index, (action, entry) in enumerate(zip(actions, trace, strict=True)):
            if index in pending or (action not in ("alloc", frees, "oom") and action not in _SIGNS):
                continue
            time = 1000 * field(entry, "time_us", int, 0) or None
            size = natural(entry, "size")
            if action == "oom":
                history.refuse(time, size, self._site(entry))
            elif action == "alloc":
                history.allocate(time, field(entry, "addr", int), size, self._site(entry))
            elif action == frees:
                history.free(time, field(entry, "addr", int), size, self._site(entry))
            else:
                history.change_segment(time, field(entry, "addr", int), size, _SIGNS[action])

    def read_active_blocks(self) -> None:
        """Comes after the traces, so that it adds only the blocks that they never mention."""
        for device, blocks in self._active.items():
            history = self.recording.device(device)
            for address, block in blocks.items():
                self._read_block(history, address, block)
            if history.unpaired or history.live_addresses() != blocks.keys():
                history.unreliable = "entries are missing, since allocations and frees do not pair"

    def _read_block(self, history: History, address: int, block: object) -> None:
        # Up to version 2.0, the request and its frames are in a list called "history".
        request, *_ = field(block, "history", list, [])[:1] or [block]
        size = natural(request, "real_size", 0) or natural(block, "requested_size", 0)
        history.held_from_start(address, size or natural(block, "size"), self._site(request))

    def _site(self, record: object) -> int:
        frames = field(record, "frames", list, [])
        if not frames:
            return 0
        if id(frames) not in self._sites:
            chosen = most_telling([self._frames.get(id(f)) or self._frame(f) for f in frames])
            self._sites[id(frames)] = self.recording.sites.number(chosen)
        return self._sites[id(frames)]

    def _frame(self, record: object) -> Frame:
        name, line = field(record, "name", str), max(field(record, "line", int), 0)
        if node := _BACKWARD_NODE.match(name[:200]):
            frame = operator(node[1])
        else:
            frame = source_line(field(record, "filename", str), line, name)
        self._frames[id(record)] = frame
        return frame
