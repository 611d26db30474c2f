"""What the GPU benchmarks share: ways to time a step, and a table that outlives a row's failure."""

from __future__ import annotations

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable

from gpu_libraries import Library, Step

import devhal

MiB = 1 << 20
CALLS = 200  # Few enough that CUDA's launch queue never fills.

Sampler = Callable[[], float]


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
    return until_complete(library.synchronize, step, repeats)


def until_complete(wait: Step, step: Step, repeats: int) -> Sampler:
    """The time until one step of several is complete."""

    def sample() -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        wait()
        return (time.perf_counter() - start) / repeats

    return sample


def in_turns(samplers: dict[str, Sampler], rounds: int) -> dict[str, list[float]]:
    """Two rounds warm up. The order rotates, so that none always follows another's heat."""
    names = list(samplers)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 2):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            times[name].append(samplers[name]())
    return {name: samples[2:] for name, samples in times.items()}


class Table:
    def __init__(self, *columns: str) -> None:
        self.width = len(columns)
        self.failed = False
        print(f"| {' | '.join(columns)} |\n{'|---' * self.width}|", flush=True)

    def row(self, title: str, measure: Callable[[], list[str]], *, ours: bool = True) -> None:
        """A peer's failure only loses its cells. Ours also sets `failed`."""
        if "DEVHAL_TEST_LOG" in os.environ:  # By this mark, gpu-check names a row that hangs.
            print(f"[ RUN      ] {title}", file=sys.stderr, flush=True)
        try:
            cells = measure()
        except Exception as error:
            cells = [failure(error), *[""] * (self.width - 2)]
            self.failed |= ours
        print("|", " | ".join([title, *cells]), "|", flush=True)


def failure(error: BaseException) -> str:
    """A cell for an error, whose traceback goes to the standard error."""
    traceback.print_exception(error)
    return f"failed: {error!r:.80}".replace("|", "/")


def on_standin() -> bool:
    return devhal.get_device_name(0, "GPU").startswith("Stand-in")


def parse_arguments(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds --rounds, and ends the program if there is no GPU."""
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be 2 or more, to give a spread")
    try:
        if on_standin():
            print("A stand-in driver, on small sizes: its times say nothing about a GPU.\n")
    except ValueError as error:
        sys.exit(str(error))
    return arguments
