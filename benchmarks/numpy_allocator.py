"""Times ordinary NumPy programs with NumPy's allocator and with ours, each in a fresh process.

The time is the program's own, after the imports. The peak is the whole process's resident size,
and only our runs import devhal.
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
    start = time.perf_counter()
    runpy.run_path(sys.argv[1])
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""
# The floor: a glibc that never gives memory back takes no page fault twice.
HOARDING = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff"
SIDES = {"numpy": {}, "devhal": {}, "hoarding": {"GLIBC_TUNABLES": HOARDING}}


def measure(program: str, rounds: int) -> dict[str, tuple[float, float]]:
    """The median seconds and MiB of each side, from interleaved runs."""
    runs: dict[str, list[list[str]]] = {side: [] for side in SIDES}
    for _ in range(rounds):
        for side, variables in SIDES.items():
            command = [sys.executable, "-c", TIMED, str(PROGRAMS / f"{program}.py"), side]
            printed = subprocess.check_output(command, env=os.environ | variables, text=True)
            runs[side].append(printed.split())
    if len({run[0] for side in runs.values() for run in side}) != 1:
        sys.exit(f"{program}: the results differ: {runs}")
    return {
        side: (median(float(run[1]) for run in found), median(float(run[2]) for run in found))
        for side, found in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*LARGE, "tiny_arrays", "small_arrays"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    print("| Program | NumPy, s | devhal, s | Speed | NumPy, MiB | Peak | Hoarding: speed | Peak |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    speeds = {}
    for program in arguments.programs:
        (seconds, peak), ours, floor = measure(program, arguments.rounds).values()
        speeds[program] = seconds / ours[0]
        print(
            f"| {program} | {seconds:.2f} | {ours[0]:.2f} | {speeds[program]:.2f}x | {peak:.0f} "
            f"| {ours[1] / peak:.2f}x | {seconds / floor[0]:.2f}x | {floor[1] / peak:.2f}x |",
            flush=True,
        )
    if speeds.keys() >= set(LARGE):
        mean = geometric_mean(speeds[program] for program in LARGE)
        print(f"\nGeometric mean of the large ones: {mean:.2f}x")


if __name__ == "__main__":
    main()
