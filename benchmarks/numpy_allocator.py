"""Times ordinary NumPy programs with NumPy's allocator and with ours, each in a fresh process.

Each cell is the speed, and then the peak resident size, over NumPy's. Only our runs import devhal.
The ceiling is the speed of NumPy without its system time, which is what an allocator would gain
if memory cost nothing.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

from allocators import Allocator, measure, preloaded

PROGRAMS = Path(__file__).parent / "numpy_programs"
LARGE = ["stencil", "kmeans", "fft_filter"]
IMPORTS = "import numpy.fft, numpy.random"
# A glibc that never gives memory back takes no page fault twice.
HOARDING = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0xffffffffffff"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=[*LARGE, "tiny_arrays", "small_arrays"])
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    allocators = {
        "numpy": Allocator(),
        "devhal": Allocator("import devhal; (block := devhal.numpy_allocator()).__enter__()"),
        "tcmalloc": preloaded("tcmalloc_minimal"),
        "hoarding glibc": Allocator(variables={"GLIBC_TUNABLES": HOARDING}),
    }
    print("| Program | NumPy: s, MiB | Ceiling | devhal | tcmalloc | Hoarding glibc |")
    print("|---|--:|--:|--:|--:|--:|")
    speeds, ceilings = {}, {}
    for program in arguments.programs:
        path = PROGRAMS / f"{program}.py"
        own, *others = measure(sys.executable, IMPORTS, path, allocators, arguments.rounds).values()
        speeds[program] = own.seconds / others[0].seconds
        ceilings[program] = own.seconds / (own.seconds - own.system_seconds)
        cells = [f"{own.seconds:.2f}, {own.mebibytes:.0f}", f"{ceilings[program]:.2f}x"]
        for each in others:
            cells.append(
                f"{own.seconds / each.seconds:.2f}x, {each.mebibytes / own.mebibytes:.2f}x"
            )
        print(f"| {program} | {' | '.join(cells)} |", flush=True)
    if speeds.keys() >= set(LARGE):
        mean, ceiling = (geometric_mean(each[p] for p in LARGE) for each in (speeds, ceilings))
        print(f"\nGeometric mean of the large ones: {mean:.2f}x; of their ceilings: {ceiling:.2f}x")


if __name__ == "__main__":
    main()
