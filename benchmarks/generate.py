"""Compares examples/generate with llama.cpp and transformers, on the same weights and threads."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from chat import find_model
from gpu_timing import in_turns, until_complete
from library_settings import default_environment
from llama_checkpoint import weight_files

import devhal

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]


class Program(NamedTuple):
    python: str
    library: str
    variant: str
    weights: Path

    def start(self, slots: int) -> subprocess.Popen[str]:
        worker = Path(__file__).with_name("generate_worker.py")
        # transformers would take our kernels.py for a package of that name.
        isolated = [] if self.library == "devhal" else ["-I"]
        command = list(map(str, [self.python, *isolated, worker, *self[1:], slots]))
        pipe, environment = subprocess.PIPE, default_environment()
        return subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True)


def ask(process: subprocess.Popen[str], task: str) -> Any:
    assert process.stdin is not None
    assert process.stdout is not None
    time.sleep(0.3)  # The last program's threads stop spinning.
    print(task, file=process.stdin, flush=True)
    return json.loads(process.stdout.readline() or sys.exit(f"{process.args!r} failed"))


def rates_of(programs: list[Program], task: str, rounds: int) -> dict[Program, float]:
    """Medians of turns, after one round for warming up."""
    with ExitStack() as stack:
        processes = [stack.enter_context(p.start(8 if task == "batch" else 1)) for p in programs]
        if len({ask(process, task)["token"] for process in processes}) != 1:
            print(f"The programs' first tokens differ for {task}.", file=sys.stderr)
        turns = [[ask(process, task)["rate"] for process in processes] for _ in range(rounds)]
    return dict(zip(programs, map(statistics.median, zip(*turns, strict=True)), strict=True))


def peak_of(program: Program) -> float:
    with program.start(1) as process:
        return float([ask(process, task) for task in ("prompt", "decode")][-1]["peak"]) / 2**20


def seconds(*calls: Callable[[], object]) -> list[float]:
    """The median of each, in turns."""
    samplers = {str(n): until_complete(devhal.synchronize, call, 1) for n, call in enumerate(calls)}
    return [statistics.median(times) for times in in_turns(samplers, 21).values()]


def measure_memory() -> tuple[float, float]:
    """Bytes a second by the fastest plain read, and a row's time with halves over floats."""
    floats, row = devhal.ones((2**17, 1024)), devhal.ones((1, 1024))
    halves = devhal.ops.cast(floats, devhal.bfloat16)
    by_halves, *reads = seconds(
        lambda: devhal.ops.matmul(row, halves, transpose_b=True),
        lambda: devhal.ops.matmul(row, floats, transpose_b=True),
        lambda: devhal.ops.sum(floats),
    )
    array = np.asarray(floats)
    by_blas = seconds(lambda: array @ array[0])
    return floats.nbytes / min(reads + by_blas), by_halves / reads[0]


def over_floor(program: Program, nbytes: int, rounds: int) -> float:
    """A decode step's time over that of one plain read of the weights, in turns."""
    with program.start(1) as process:
        ask(process, "decode")
        return statistics.median(
            measure_memory()[0] / nbytes / float(ask(process, "decode")["rate"])
            for _ in range(rounds)
        )


def compare(name: str, peers: str, rounds: int, scratch: Path) -> None:
    folder, file = find_model(name), scratch / "model.gguf"
    with Program(peers, "gguf", str(file), folder).start(0) as writer:
        if writer.wait() != 0:
            sys.exit(f"{peers} cannot convert {name} for llama.cpp")
    ours = Program(sys.executable, "devhal", "", folder)
    llamas = [
        Program(peers, "llama.cpp", way, file) for way in ("flash attention", "plain attention")
    ]
    torches = [Program(peers, "transformers", way, folder) for way in ("float32", "bfloat16")]

    def row(label: str, figures: dict[Program, float], among: list[Program], target: float) -> None:
        less = "MiB" in label
        peer = (min if less else max)(among, key=figures.__getitem__)
        ratio = figures[ours] / figures[peer]
        outcome = "met" if (ratio <= target if less else ratio >= target) else "MISSED"
        print(
            f"| {label} | {figures[ours]:,.0f} | {figures[peer]:,.0f}: {peer.library}, "
            f"{peer.variant} | {ratio:.2f}x | {target}x {outcome} |",
            flush=True,
        )

    print(f"\n| {name} | devhal | Peer | Ratio | Target |\n|---|--:|---|--:|---|")
    decode = rates_of([ours, *llamas], "decode", rounds)
    row("Decode, tokens a second", decode, llamas, 1.2)
    row(
        "Prompt of 128, tokens a second",
        rates_of([ours, *llamas], "prompt", 3 * rounds),
        llamas,
        1.0,
    )
    row("Eight requests, tokens a second", rates_of([ours, *llamas], "batch", rounds), llamas, 1.0)
    row(
        "Decode, tokens a second",
        rates_of([ours, *torches], "decode", 1 + rounds // 3),
        torches,
        4.0,
    )
    row("Peak resident MiB", {each: peak_of(each) for each in (ours, *llamas)}, llamas, 1.0)
    nbytes = sum(each.stat().st_size for each in weight_files(folder))
    print(f"\nA decode step takes {over_floor(ours, nbytes, rounds):.2f}x a read of the weights.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names or folders")
    parser.add_argument("--peers", required=True, help="a Python with the group generate-peers")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=5, metavar="N")
    options = parser.parse_args()
    bandwidth, share = measure_memory()
    devhal.empty_cache()
    print(f"Memory is read at {bandwidth / 1e9:.1f} GB/s.")
    print(f"A row times bfloat16 weights takes {share:.2f}x the time of float32's (target 0.6x).")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, options.peers, options.rounds, Path(scratch))


if __name__ == "__main__":
    main()
