"""Times ordinary PyTorch programs on the CPU with its own allocator, with ours and with others.

Each cell is the speed, and then the peak resident size, over those with PyTorch's own allocator.
Only our runs import devhal.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from statistics import geometric_mean

from allocators import Allocator, Figures, measure, preloaded

PROGRAMS = Path(__file__).parent / "torch_programs"
MODELS = [
    "gpt_training",
    "resnet_training",
    "lstm_training",
    "encoder_inference",
    "decoder_generation",
    "unet_inference",
]
ORDINARY = [*MODELS, "elementwise"]
OVERHEAD = ["tiny_tensors", "small_tensors", "eight_threads"]


def print_row(title: str, own: str, rows: list[dict[str, Figures]]) -> None:
    cells = []
    for name in list(rows[0])[1:]:
        speed = geometric_mean(row["own"].seconds / row[name].seconds for row in rows)
        peak = geometric_mean(row[name].mebibytes / row["own"].mebibytes for row in rows)
        cells.append(f"{speed:.2f}x, {peak:.2f}x")
    print(f"| {title} | {own} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    allocators = {
        "own": Allocator(),
        "devhal": Allocator("import devhal; devhal.install_allocator('torch')"),
        "tcmalloc": preloaded("tcmalloc_minimal"),
        "jemalloc": preloaded("jemalloc"),
        "mimalloc": preloaded("mimalloc"),
        "THP_MEM_ALLOC_ENABLE": Allocator(variables={"THP_MEM_ALLOC_ENABLE": "1"}),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", default=ORDINARY + OVERHEAD)
    parser.add_argument("--python", default=sys.executable, help="one with PyTorch and devhal")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", action="append", choices=list(allocators)[1:])
    arguments = parser.parse_args()
    allocators = {name: allocators[name] for name in ["own", *(arguments.only or allocators)]}
    others = " | ".join(list(allocators)[1:])
    print(f"| Program | PyTorch's: s, s in the system, MiB | {others} |")
    print("|---|" + "--:|" * len(allocators))
    rows = {}
    for program in arguments.programs:
        path = PROGRAMS / f"{program}.py"
        # An optimizer imports the second at its first use, which takes seconds.
        imports = "import torch, torch._dynamo" if "training" in program else "import torch"
        rows[program] = measure(arguments.python, imports, path, allocators, arguments.rounds)
        own = rows[program]["own"]
        cell = f"{own.seconds:.2f}, {own.system_seconds:.2f}, {own.mebibytes:.0f}"
        print_row(program, cell, [rows[program]])
    if rows.keys() >= set(ORDINARY):
        print_row("The first seven, geometric mean", "", [rows[name] for name in ORDINARY])
        print_row("The same without elementwise", "", [rows[name] for name in MODELS])


if __name__ == "__main__":
    main()
