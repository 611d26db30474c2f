"""Times ordinary NumPy programs with NumPy's allocator and with ours, each in a fresh process.

The time is the program's own, after the imports. The peak is the whole process's resident size,
and only our runs import devhal. The ceiling is the speed of NumPy without its system time, which
is what an allocator would gain if memory cost nothing.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean, median

PROGRAMS = Path(__file__).parent / "numpy_programs"
LARGE = ["stencil", "kmeans", "fft_filter"]
TIMED = """
import contextlib, resource, runpy, sys, time, numpy.fft, numpy.random
ours = sys.argv[2] == "devhal"
with __import__("devhal").numpy_allocator() if ours else contextlib.nullcontext():
    before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    runpy.run_path(sys.argv[1])
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    print(seconds, after.ru_maxrss / 1024, after.ru_stime - before.ru_stime)
"""
# A glibc that never gives memory back takes no page fault twice.
HOARDING = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff"
SIDES = {"numpy": {}, "devhal": {}, "hoarding": {"GLIBC_TUNABLES": HOARDING}}


def measure(program: str, rounds: int) -> dict[str, list[float]]:
    """The median seconds, MiB and system seconds of each side, from interleaved runs."""
    runs: dict[str, list[list[str]]] = {side: [] for side in SIDES}
    for _ in range(rounds):
        for side, variables in SIDES.items():
            command = [sys.executable, "-c", TIMED, str(PROGRAMS / f"{program}.py"), side]
            printed = subprocess.check_output(command, env=os.environ | variables, text=True)
            runs[side].append(printed.split())
    if len({run[0] for side in runs.values() for run in side}) != 1:
        sys.exit(f"{program}: the results differ: {runs}")
    return {
        side: [median(float(run[column]) for run in found) for column in (1, 2, 3)]
        for side, found in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*LARGE, "tiny_arrays", "small_arrays"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print(
        "| Program | NumPy, s | devhal, s | Speed | Ceiling | NumPy, MiB | Peak "
        "| Hoarding: speed | Peak |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    speeds, ceilings = {}, {}
    for program in arguments.programs:
        (seconds, peak, system), ours, hoarding = measure(program, arguments.rounds).values()
        speeds[program] = seconds / ours[0]
        ceilings[program] = seconds / (seconds - system)
        print(
            f"| {program} | {seconds:.2f} | {ours[0]:.2f} | {speeds[program]:.2f}x "
            f"| {ceilings[program]:.2f}x | {peak:.0f} | {ours[1] / peak:.2f}x "
            f"| {seconds / hoarding[0]:.2f}x | {hoarding[1] / peak:.2f}x |",
            flush=True,
        )
    if speeds.keys() >= set(LARGE):
        mean, ceiling = (geometric_mean(each[p] for p in LARGE) for each in (speeds, ceilings))
        print(f"\nGeometric mean of the large ones: {mean:.2f}x; of their ceilings: {ceiling:.2f}x")


if __name__ == "__main__":
    main()
