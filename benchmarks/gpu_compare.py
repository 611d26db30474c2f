"""Prints devhal's speed and memory on a GPU beside PyTorch's and CuPy's, measured in turns."""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from compare import show
from gpu_libraries import LIBRARIES, Library, Step
from numpy.typing import NDArray

import devhal

MiB = 1 << 20
CALLS = 200  # Few enough that CUDA's launch queue never fills.

Sampler = Callable[[], float]
Case = Callable[[Library], Sampler]


def submitting(library: Library, step: Step) -> Sampler:
    """The host's time for one step, without the device's."""

    def sample() -> float:
        library.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            step()
        return (time.perf_counter() - start) / CALLS

    return sample


def completing(library: Library, step: Step, repeats: int = 10) -> Sampler:
    """The time until one step of several is complete."""

    def sample() -> float:
        library.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        library.synchronize()
        return (time.perf_counter() - start) / repeats

    return sample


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


def in_turns(samplers: dict[str, Sampler], rounds: int) -> dict[str, list[float]]:
    """Two rounds warm up. The order rotates, so that none always follows another's heat."""
    names = list(samplers)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 2):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(samplers[name]())
    return {name: samples[2:] for name, samples in times.items()}


def peer_failure(name: str, error: BaseException) -> str:
    """A peer that fails loses its cell. Our own failure ends the run."""
    if name == "devhal":
        raise error
    return f"failed: {error!r}"


class Report:
    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.libraries: dict[str, Library] = {"devhal": LIBRARIES["devhal"]()}
        self.judged = not devhal_on_standin()
        for name in ("PyTorch", "CuPy") if self.judged else ():
            try:
                self.libraries[name] = LIBRARIES[name]()
            except Exception as error:
                print(f"{name} is left out: {error!r}\n")

    def verdict(self, met: bool) -> str:
        return ("met" if met else "MISSED") if self.judged else "not judged"

    def compare(self, title: str, target: float | None, case: Case) -> None:
        samplers, cells = {}, dict.fromkeys(LIBRARIES, "")
        for name, library in self.libraries.items():
            try:
                sampler = case(library)
                sampler()
                samplers[name] = sampler
            except Exception as error:
                cells[name] = peer_failure(name, error)
        times = in_turns(samplers, self.rounds)
        cells |= {name: show(samples) for name, samples in times.items()}
        ours, *peers = map(statistics.median, times.values())
        outcome = f"{ours / min(peers):.2f}x" if peers else "no peer"
        if peers and target is not None:
            outcome += f" ({target}x, {self.verdict(ours <= target * min(peers))})"
        print("|", " | ".join([title, *cells.values(), outcome]), "|", flush=True)

    def speed(self, side: int) -> None:
        print("| Work | devhal | PyTorch | CuPy | Time ratio to the faster (target) |")
        print("|---|---|---|---|---|")
        for row in cases(side):
            self.compare(*row)
            for library in self.libraries.values():
                library.empty_cache()

    def overlap(self, side: int) -> None:
        print("\n| Library | Copy | Compute | Both | Ratio to the longer (target) |")
        print("|---|---|---|---|---|")
        for name, library in self.libraries.items():
            try:
                times = in_turns(overlapping(library, side), self.rounds)
            except Exception as error:
                print(f"| {name} | {peer_failure(name, error)} | | | |")
                continue
            *alone, both = map(statistics.median, times.values())
            outcome = f"{both / max(alone):.2f}x"
            if name == "devhal":
                outcome += f" (1.1x, {self.verdict(both <= 1.1 * max(alone))})"
            print("|", " | ".join([name, *map(show, times.values()), outcome]), "|", flush=True)

    def memory(self, traces: list[Path]) -> None:
        if not traces:
            print("\nNo allocation trace was given, so peak memory was not measured.")
            return
        print(
            "\n| Trace | Live, MiB | devhal | PyTorch, expandable | Target |\n|---|---|---|---|---|"
        )
        names = [name for name in self.libraries if name != "CuPy"]
        with ThreadPoolExecutor(4) as pool:
            runs = {t: [pool.submit(replay, name, t) for name in names] for t in traces}
        for trace, (own, *peers) in runs.items():
            live, ours = own.result()
            limit, theirs = 1.03 * live + 16 * MiB, ""
            for peer in peers:
                if error := peer.exception():
                    theirs = peer_failure("PyTorch", error)
                else:
                    limit = min(limit, peer.result()[1])
                    theirs = f"{peer.result()[1] / live:.3f}x"
            outcome = f"{limit / live:.3f}x, {'met' if ours <= limit else 'MISSED'}"
            cells = [trace.name, f"{live / MiB:.0f}", f"{ours / live:.3f}x", theirs, outcome]
            print("|", " | ".join(cells), "|")


def overlapping(library: Library, side: int) -> dict[str, Sampler]:
    """A pinned copy, about as long a run of products, and both on two streams."""
    transfer = library.copier(4 * side * side, to_gpu=True, pinned=True)
    a = library.on_gpu(square(side // 4, "float32"))
    copying, computing = library.stream(), library.stream()
    parts = {"copy": completing(library, transfer), "product": completing(library, lambda: a @ a)}
    one_copy, one_product = map(min, in_turns(parts, 1).values())

    def copy_alone() -> None:
        with library.using(copying):
            transfer()

    def compute_alone() -> None:
        with library.using(computing):
            for _ in range(max(1, round(one_copy / one_product))):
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


def devhal_on_standin() -> bool:
    return devhal.get_device_name(0, "GPU").startswith("Stand-in")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, help="CSV files of op,id,bytes")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be 2 or more, to give a spread")
    try:
        side = 256 if devhal_on_standin() else 8192
    except ValueError as error:
        sys.exit(str(error))
    if devhal_on_standin():
        print("This is a stand-in driver, on small sizes. Its times say nothing about a GPU.\n")
    report = Report(arguments.rounds)
    report.speed(side)
    report.overlap(side)
    report.memory(arguments.traces)


if __name__ == "__main__":
    main()
