"""Reads the allocations in a trace of `torch.profiler`.

On a GPU, what was live before the profiler began and is never freed becomes one block. On the CPU,
a block whose free the profiler missed stays live until its address is used again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from devhal.cli._fields import field, natural, require
from devhal.cli._files import decode
from devhal.cli._recordings.history import History, Recording
from devhal.cli._recordings.sites import Frame, most_telling, operator, source_line
from devhal.cli._snapshot_file import Snapshot
from devhal.cli._terminal import size as size_text

_MEMORY, _OUT_OF_MEMORY = "[memory]", "[OutOfMemory]"
_DEVICE_TYPES = {0: "cpu", 1: "gpu", 6: "gpu", 12: "xpu", 13: "mps"}  # From c10::DeviceType.
_FUNCTION = re.compile(r"(.*)\(([0-9]{1,9})\): (.*)")
_CALLER = re.compile(r"(.*):([0-9]{1,9})")
_UNLISTED = -1  # The address given to the memory that no event accounts for.
_TOLERANCE = 0.01  # Of the peak. The times of two threads' calls may not be in the totals' order.


class _Event(NamedTuple):
    """A call of the allocator, or else the span of a function or an operator."""

    time: float  # In microseconds.
    end: float
    thread: str
    name: str
    frame: Frame = Frame()
    caller: str = ""
    call: dict[str, Any] | None = None


def is_trace(contents: bytes) -> bool:
    return re.search(r'"traceEvents"\s*:', decode(contents)) is not None


def parse(text: str, path: str) -> Snapshot:
    try:  # The profiler does not escape control characters in names.
        document = json.loads(text, object_hook=_shrink, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or cut short: {error!s:.100}") from None
    events = [each for each in field(document, "traceEvents", list) if isinstance(each, _Event)]
    if not any(event.call for event in events):
        raise ValueError(
            f"{path} is not a snapshot of devhal: it is a timeline, which Perfetto opens. "
            "PyTorch's profiler adds allocations to one with profile_memory=True"
        )
    recording = Recording("PyTorch profiler trace", "PyTorch")
    totals: dict[str, list[int]] = {}  # A device's allocated bytes at first, and after each call.
    for event, frame in _calls(events):
        kind, number = field(event.call, "Device Type", int), field(event.call, "Device Id", int)
        name = f"{_DEVICE_TYPES.get(kind, f'type{kind}'):.20}:{max(number, 0)!s:.20}"
        history, site = recording.device(name), recording.sites.number(frame)
        time, size = int(event.time * 1000), field(event.call, "Bytes", int)
        if event.name == _OUT_OF_MEMORY:
            history.refuse(time, size, site)
            size = 0
        elif size > 0:
            history.allocate(time, field(event.call, "Addr", int), size, site)
        elif size < 0:
            history.free(time, field(event.call, "Addr", int), -size, site)
        # The CPU's allocator reserves nothing, and its total misses frees between recordings.
        if reserved := natural(event.call, "Total Reserved", 0):
            allocated = natural(event.call, "Total Allocated")
            totals.setdefault(name, [allocated - size]).append(allocated)
            stats = history.stats
            stats.setdefault("first_reserved", reserved)
            stats.update(
                reserved=reserved, peak_reserved=max(reserved, stats.get("peak_reserved", 0))
            )
    for name, listed in totals.items():
        history = recording.device(name)
        history.held_from_start(_UNLISTED, max(listed[0] - history.bytes_at_start(), 0))
        history.unreliable = _contradiction(history, listed)
    return recording.finish(path)


def _contradiction(history: History, totals: list[int]) -> str | None:
    live, peak = history.live_bytes(), max(totals)
    for when, told, found in (("peak", peak, int(live.max())), ("end", totals[-1], int(live[-1]))):
        if abs(told - found) > _TOLERANCE * peak:
            return (
                f"the file's Total Allocated is {size_text(told)} at the {when}, but its events "
                f"add up to {size_text(found)}"
            )
    return None


def _microseconds(record: dict[str, Any], key: str) -> float:
    value = record.get(key)
    require(type(value) in (int, float) and abs(value or 0) < 1 << 53, f"{key!r} is not a time")
    return float(value or 0)


def _shrink(record: dict[str, Any]) -> object:
    """Keeps of each event only what is needed, as it is parsed: traces run to gigabytes."""
    name, category = record.get("name"), record.get("cat")
    is_call = name in (_MEMORY, _OUT_OF_MEMORY)
    if "ph" not in record:
        return record
    if not is_call and (record["ph"] != "X" or category not in ("python_function", "cpu_op")):
        return None
    time, thread = _microseconds(record, "ts"), f"{record.get('pid')} {record.get('tid')}"
    name, details = field(record, "name", str)[-1000:], field(record, "args", dict, {})
    if is_call:
        require(details, f"an event {name} has no 'args'")
        return _Event(time, time, thread, name, call=details)
    end = time + _microseconds(record, "dur")
    if category == "cpu_op":
        frame = operator(name.removeprefix("autograd::engine::evaluate_function: "))
        return _Event(time, end, thread, category, frame)
    match = _FUNCTION.fullmatch(name)
    frame = source_line(match[1], int(match[2]), match[3]) if match else Frame()
    return _Event(time, end, thread, "", frame, field(details, "CallFrom", str, "")[-1000:])


def _calls(events: list[_Event]) -> Iterator[tuple[_Event, Frame]]:
    """The allocator's calls in order, each with the frame that the spans around it tell most of."""
    events.sort(key=lambda event: (event.time, -event.end, event.call is not None))
    stacks: dict[str, list[tuple[float, Frame]]] = {}
    for event in events:
        stack = stacks.setdefault(event.thread, [])
        while stack and (stack[-1][0] < event.time or stack[-1][0] < event.end - 1):
            stack.pop()
        outer = stack[-1][1] if stack else Frame()
        if event.call:
            yield event, outer
            continue
        # A function's span has its first line. Some versions also tell the line of each call.
        if (caller := _CALLER.fullmatch(event.caller)) and caller[1] == outer.file:
            outer = outer._replace(line=int(caller[2]))
        # Of Python functions the innermost is wanted, and of operators the outermost.
        frames = (outer, event.frame) if event.name == "cpu_op" else (event.frame, outer)
        stack.append((event.end, most_telling(frames)))
