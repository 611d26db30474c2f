"""Prints devhal's speed and memory on a GPU beside PyTorch's and CuPy's, measured in turns."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import show
from gpu_libraries import LIBRARIES, Library, Step
from gpu_timing import (
    MiB,
    Sampler,
    Table,
    completing,
    failure,
    in_turns,
    on_standin,
    parse_arguments,
    submitting,
)
from numpy.typing import NDArray

BATCHES = 32  # Of the double-buffering loop, whose first copy and last step overlap nothing.

Case = Callable[[Library], Sampler]


def square(side: int, dtype: str) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal((side, side), np.float32).astype(dtype)


def tiny(library: Library) -> Sampler:
    a, b = (library.on_gpu(square(2, "float32")) for _ in range(2))
    return submitting(library, lambda: a + b)


def allocation(size: int, library: Library) -> Sampler:
    return submitting(library, library.allocator(size))


def events(library: Library) -> Sampler:
    first, second, event = library.stream(), library.stream(), library.event()
    return submitting(library, lambda: (event.record(first), second.wait_event(event)))


def large(op: str, side: int, dtype: str, library: Library) -> Sampler:
    a, b = map(library.on_gpu, [square(side, dtype)] * 2)
    steps: dict[str, Step] = {"+": lambda: a + b, "@": lambda: a @ b}
    return completing(library, steps.get(op, lambda: library.total(a)))


def copy(size: int, to_gpu: bool, pinned: bool, library: Library) -> Sampler:
    return completing(library, library.copier(size, to_gpu=to_gpu, pinned=pinned), repeats=3)


def cases(side: int) -> Iterable[tuple[str, float | None, Case]]:
    """Each title, the most that devhal's time may be as a ratio to the faster peer's, and case."""
    yield "Tiny op, submitted", 0.5, tiny
    yield "Allocate and free 4 KiB", 0.5, partial(allocation, 4096)
    yield "Allocate and free 64 MiB", 0.5, partial(allocation, 64 * MiB)
    yield "Event record and wait", 0.8, events
    for dtype in ("float32", "float16"):
        yield f"a + b, {side} square {dtype}", 1.03, partial(large, "+", side, dtype)
        yield f"a @ b, {side // 2} square {dtype}", 1.03, partial(large, "@", side // 2, dtype)
    yield f"sum, {side} square float32", None, partial(large, "sum", side, "float32")
    size = 4 * side * side
    for kind, target in (("Pinned", 1.03), ("Pageable", None)):
        for way in ("to", "from"):
            case = partial(copy, size, way == "to", kind == "Pinned")
            yield f"{kind} copy {way} the GPU, {size / MiB:g} MiB", target, case


class Report:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.libraries: dict[str, Library] = {"devhal": LIBRARIES["devhal"]()}
        self.judged = not on_standin()
        for name in ("PyTorch", "CuPy") if self.judged else ():
            try:
                self.libraries[name] = LIBRARIES[name]()
            except Exception as error:
                print(f"{name} is left out: {error!r:.200}\n")

    def verdict(self, met: bool) -> str:
        return ("met" if met else "MISSED") if self.judged else "not judged"

    def compare(self, target: float | None, case: Case) -> list[str]:
        samplers, cells = {}, dict.fromkeys(LIBRARIES, "")
        for name, library in self.libraries.items():
            try:
                library.empty_cache()
                sampler = case(library)
                sampler()
                samplers[name] = sampler
            except Exception as error:
                if name == "devhal":
                    raise
                cells[name] = failure(error)
        times = in_turns(samplers, self.rounds)
        cells |= {name: show(samples) for name, samples in times.items()}
        ours, *peers = map(statistics.median, times.values())
        outcome = f"{ours / min(peers):.2f}x" if peers else "no peer"
        if peers and target is not None:
            outcome += f" ({target}x, {self.verdict(ours <= target * min(peers))})"
        return [*cells.values(), outcome]

    def speed(self, side: int) -> Table:
        table = Table("Work", *LIBRARIES, "Time ratio to the faster (target)")
        for title, target, case in cases(side):
            table.row(title, partial(self.compare, target, case))
        return table

    def overlap(self, side: int) -> Table:
        def measure(name: str, loop: Callable[[Library, int], dict[str, Sampler]]) -> list[str]:
            times = in_turns(loop(self.libraries[name], side), self.rounds)
            *alone, both = map(statistics.median, times.values())
            outcome = f"{both / max(alone):.2f}x"
            if name == "devhal":
                outcome += f" (1.1x, {self.verdict(both <= 1.1 * max(alone))})"
            return [*map(show, times.values()), outcome]

        table = Table("Work", "Copy", "Compute", "Both", "Ratio to the longer (target)")
        automatic = partial(measure, "devhal", partial(double_buffering, by_events=False))
        table.row("Double buffering, automatic order: devhal", automatic)
        for title, loop in (
            ("Double buffering, by events", partial(double_buffering, by_events=True)),
            ("Unrelated tensors", overlapping),
        ):
            for name in self.libraries:
                table.row(f"{title}: {name}", partial(measure, name, loop), ours=name == "devhal")
        return table

    def memory(self, traces: list[Path]) -> Table:
        def measure(trace: Path) -> list[str]:
            own, *peers = runs[trace]
            live, ours = own.result()
            limit, theirs = 1.03 * live + 16 * MiB, ""
            for peer in peers:
                if error := peer.exception():
                    theirs = failure(error)
                else:
                    limit = min(limit, peer.result()[1])
                    theirs = f"{peer.result()[1] / live:.3f}x"
            outcome = f"{limit / live:.3f}x, {'met' if ours <= limit else 'MISSED'}"
            return [f"{live / MiB:.0f}", f"{ours / live:.3f}x", theirs, outcome]

        table = Table("Trace", "Live, MiB", "devhal", "PyTorch, expandable", "Target")
        names = [name for name in self.libraries if name != "CuPy"]
        with ThreadPoolExecutor(4) as pool:
            runs = {t: [pool.submit(replay, name, t) for name in names] for t in traces}
            for trace in traces:
                table.row(trace.name, partial(measure, trace))
        return table


def products_per_copy(library: Library, transfer: Step, product: Step) -> int:
    parts = {"copy": completing(library, transfer), "product": completing(library, product)}
    one_copy, one_product = map(min, in_turns(parts, 1).values())
    return max(1, round(one_copy / one_product))


def double_buffering(library: Library, side: int, *, by_events: bool) -> dict[str, Sampler]:
    """One stream fills two buffers in turn, while another multiplies the one that is full.

    The peers need events between the streams. devhal can derive the order from the tensors.
    """
    values = square(side // 4, "float32")
    buffers, fills = zip(*(library.uploader(values) for _ in range(2)), strict=True)
    weights = library.on_gpu(values)
    copying, computing = library.stream(), library.stream()
    filled, used = ([library.event() for _ in buffers] for _ in range(2))
    products = products_per_copy(library, fills[0], lambda: weights @ weights)

    def fill(i: int) -> None:
        with library.using(copying):
            if by_events:
                copying.wait_event(used[i])
            fills[i]()
            if by_events:
                filled[i].record(copying)

    def use(i: int) -> None:
        with library.using(computing):
            if by_events:
                computing.wait_event(filled[i])
            for _ in range(products):
                buffers[i] @ weights
            if by_events:
                used[i].record(computing)

    def loop(*stages: Callable[[int], None]) -> None:
        for batch in range(BATCHES):
            for stage in stages:
                stage(batch % 2)

    loops = {"copy": [fill], "compute": [use], "both": [fill, use]}
    return {name: completing(library, partial(loop, *s), 1) for name, s in loops.items()}


def overlapping(library: Library, side: int) -> dict[str, Sampler]:
    """A pinned copy, about as long a run of products, and both on two streams."""
    transfer = library.copier(4 * side * side, to_gpu=True, pinned=True)
    a = library.on_gpu(square(side // 4, "float32"))
    copying, computing = library.stream(), library.stream()
    products = products_per_copy(library, transfer, lambda: a @ a)

    def copy_alone() -> None:
        with library.using(copying):
            transfer()

    def compute_alone() -> None:
        with library.using(computing):
            for _ in range(products):
                a @ a

    def both() -> None:
        copy_alone()
        compute_alone()

    return {s.__name__: completing(library, s, 3) for s in (copy_alone, compute_alone, both)}


def replay(name: str, trace: Path) -> tuple[int, int]:
    command = [sys.executable, str(Path(__file__).with_name("gpu_traces.py")), name, str(trace)]
    environment = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    live, reserved = subprocess.check_output(command, env=environment).split()
    return int(live), int(reserved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="CSV files of op,id,bytes")
    parser.add_argument("--only", choices=["speed", "overlap", "memory"], help="one table")
    arguments = parse_arguments(parser)
    side = 256 if on_standin() else 8192
    report = Report(arguments.rounds)
    failed = False
    for name, print_table in (
        ("speed", partial(report.speed, side)),
        ("overlap", partial(report.overlap, side)),
        ("memory", partial(report.memory, arguments.traces)),
    ):
        if arguments.only not in (None, name):
            continue
        if name == "memory" and not arguments.traces:
            print("No allocation trace was given, so peak memory was not measured.")
        else:
            failed |= print_table().failed
            print()
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
