"""A multi-stream pipeline: one stream loads batches, two run a small network, one collects.

devhal orders the streams by the tensors that they use. The events, and the waits for them, are
there only to time each stage's own work. The result is checked against NumPy.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

import devhal
from devhal import Event, Stream, Tensor, ops

Array = NDArray[np.float32]
BATCHES = 16
HIDDEN, OUTPUTS = 1024, 64


def read_rows(path: str | None) -> Array:
    """The input as float32 rows; a file's further axes are flattened."""
    if path is None:
        return np.random.default_rng(0).standard_normal((16384, 1024), np.float32)
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot read {path!r} as a .npy file: {error}") from None
    if array.dtype.kind not in "biuf" or array.size == 0:
        raise ValueError(f"{path!r} must hold real numbers, not {array.shape} of {array.dtype}")
    with np.errstate(over="ignore"):
        rows = array.reshape(len(array) if array.ndim else 1, -1).astype(np.float32)
    if not np.isfinite(rows).all():
        raise ValueError(f"{path!r} holds values that are not finite in float32")
    return rows


@dataclass
class Stage:
    """A stream, and the pairs of events around its work."""

    stream: Stream
    spans: list[tuple[Event, Event]] = field(default_factory=list)

    @contextmanager
    def timed(self, after: Stage | None = None) -> Iterator[None]:
        with self.stream:
            if after is not None:
                self.stream.wait_event(after.spans[-1][1])
            start = self.stream.record_event(Event(enable_timing=True))
            yield
            self.spans.append((start, self.stream.record_event(Event(enable_timing=True))))


def run(rows: Array, weights: list[Array]) -> tuple[Array, list[Stage]]:
    device = devhal.current_context()
    host = device if device.device_type == "cpu" else devhal.cpu_pinned()
    stages = [Stage(Stream(name=name)) for name in ("load", "compute 0", "compute 1", "collect")]
    load, *compute, collect = stages
    first, second = (Tensor(matrix) for matrix in weights)
    output = devhal.empty((len(rows), OUTPUTS), device=host)

    size = -(-len(rows) // BATCHES)
    for begin, worker in zip(range(0, len(rows), size), itertools.cycle(compute)):
        source = rows[begin : begin + size]
        with load.timed():
            staged = devhal.empty(source.shape, device=host)
            load.stream.launch(partial(np.copyto, src=source), writes=[staged])
            batch = staged.to(device)
        with worker.timed(after=load):
            result = ops.relu(batch @ first) @ second
        with collect.timed(after=worker):
            output[begin : begin + size] = result
    devhal.synchronize()
    return output.asnumpy(), stages


def report(stages: list[Stage]) -> None:
    origin = stages[0].spans[0][0]
    edges = []
    print(f"{'stream':<10} {'batches':>7} {'busy ms':>9} {'first start':>12} {'last end':>9}")
    for stage in stages:
        times = [(origin.elapsed_time(a), origin.elapsed_time(b)) for a, b in stage.spans]
        if times:
            busy = sum(end - start for start, end in times)
            name, count = stage.stream.name, len(times)
            print(f"{name:<10} {count:7} {busy:9.1f} {times[0][0]:12.1f} {times[-1][1]:9.1f}")
        edges += [edge for start, end in times for edge in ((start, 1), (end, -1))]

    edges.sort()
    active, overlapped = 0, 0.0
    for (time, change), (later, _) in itertools.pairwise(edges):
        active += change
        overlapped += later - time if active > 1 else 0
    wall = edges[-1][0]
    print(f"overlap: two or more streams were busy for {overlapped:.1f} of {wall:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", help="a .npy file; random rows by default")
    parser.add_argument("--device", help="such as gpu:0; the current device by default")
    arguments = parser.parse_args()
    try:
        rows = read_rows(arguments.input)
        random = np.random.default_rng(1)
        shapes = [(rows.shape[1], HIDDEN), (HIDDEN, OUTPUTS)]
        weights = [random.standard_normal(s, np.float32) / np.float32(s[0] ** 0.5) for s in shapes]
        with devhal.default_stream(device=arguments.device) as stream:
            output, stages = run(rows, weights)
    except (ValueError, MemoryError, devhal.DeviceError) as error:
        sys.exit(f"pipeline: {error}")

    print(f"{rows.shape[0]} rows of {rows.shape[1]} on {stream.device}")
    report(stages)
    print(devhal.memory_summary(device=stream.device), end="")
    expected = np.maximum(rows @ weights[0], 0) @ weights[1]
    difference = np.abs(output - expected).max() / max(np.abs(expected).max(), 1e-30)
    if not difference < 1e-4:
        sys.exit(f"the result differs from NumPy's by {difference:.1e} of its largest value")
    print(f"matches NumPy, within {difference:.1e} of its largest value")


if __name__ == "__main__":
    main()
