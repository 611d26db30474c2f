"""Prints devhal's speed beside its peers', measured in turns in one run."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from library_settings import THREAD_VARIABLES, default_environment

import devhal

Samples = dict[str, list[float]]
FASTEST = "fastest"


@dataclass(frozen=True)
class Row:
    title: str
    targets: dict[str, float]  # The most that devhal's time may be, as a ratio to each peer's.


LIBRARY_ROWS = {
    "tiny": Row("a + b, 2x2, complete", {"NumPy": 0.8, "PyTorch": 0.4}),
    "elementwise": Row("a + b, 16 Mi float32", {FASTEST: 0.5}),
    "matmul-64": Row("matmul, 64 square", {FASTEST: 1.05}),
    "matmul-256": Row("matmul, 256 square", {FASTEST: 1.05}),
    "matmul-large": Row("matmul, 1024x2048 @ 2048x4096", {FASTEST: 1.05}),
    "linear-up": Row("matmul, 1000x384 @ 384x1536", {FASTEST: 1.05}),
    "linear-down": Row("matmul, 1000x1536 @ 384x1536 transposed", {FASTEST: 1.05}),
    "linear-short": Row("matmul, 64x384 @ 1536x384 transposed", {FASTEST: 1.05}),
    "attention-scores": Row("96 matmuls, 128x32 @ 128x32 transposed", {FASTEST: 1.05}),
    "attention-values": Row("96 matmuls, 128x128 @ 128x32", {FASTEST: 1.05}),
}
NATIVE_ROWS = {
    "tasks": Row("Empty task", {"oneTBB worker": 1 / 3}),
    "ping-pong": Row("Event ping-pong, round trip", {"oneTBB workers": 1 / 3}),
    "overlap": Row("Equal work on two streams", {"two threads": 1.05}),
    "64-streams": Row("512-square matmuls on 64 streams", {"one stream": 1.1}),
    "bandwidth": Row("a + b, 16 Mi float32, beside its floor", {"memcpy of as many bytes": 1.15}),
}


class Worker:
    """One library in a process of its own, with default threads or a given number."""

    def __init__(self, python: str, library: str, threads: int | None) -> None:
        environment = default_environment()
        if threads is not None:
            environment.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
        self.process = subprocess.Popen(
            [python, str(Path(__file__).with_name("library_worker.py")), library],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def sample(self, key: str) -> float:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        print(key, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.process.args!r} failed on the case {key}")
        return float(answer)


def find_peers(python: str) -> Iterator[tuple[str, str, str]]:
    """The name, interpreter and module of each peer that is installed."""
    yield "NumPy", sys.executable, "numpy"
    peers = [("PyTorch", "torch"), ("MLX", "mlx")]
    if os.path.abspath(python) != os.path.abspath(sys.executable):
        peers.insert(0, ("NumPy (peers')", "numpy"))
    for name, module in peers:
        if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode == 0:
            yield name, python, module
        else:
            print(f"{name} is not in {python}, so it is left out.", file=sys.stderr)


def measure_libraries(keys: list[str], peers: str, rounds: int) -> Iterator[tuple[Row, Samples]]:
    if not keys:
        return
    cores = devhal.get_device_properties(0, "CPU").multi_processor_count
    workers = {"devhal": [Worker(sys.executable, "devhal", None)]}
    for name, python, module in find_peers(peers):
        workers[name] = [Worker(python, module, threads) for threads in (None, cores)]
    with ExitStack() as stack:
        samples: dict[Worker, list[float]] = {
            worker: [] for variants in workers.values() for worker in variants
        }
        for worker in samples:
            stack.enter_context(worker.process)
        for key in keys:
            samples = {worker: [] for worker in samples}
            for _ in range(rounds):
                for worker, times in samples.items():
                    times.append(worker.sample(key))
            best = {
                name: min((samples[worker] for worker in variants), key=statistics.median)
                for name, variants in workers.items()
            }
            yield LIBRARY_ROWS[key], best


def measure_native(program: str, rounds: int) -> Iterator[tuple[Row, Samples]]:
    for line in subprocess.check_output([program, str(rounds)], text=True).splitlines():
        result = json.loads(line)
        row = NATIVE_ROWS[result["key"]]
        yield row, {"devhal": result["devhal"], next(iter(row.targets)): result["peer"]}


def show(times: list[float]) -> str:
    """The median, and half the range between the quartiles."""
    low, median, high = statistics.quantiles(times, n=4)
    scale, unit = next(u for u in ((1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")) if median >= u[0])
    return f"{median / scale:.3g} {unit} ±{(high - low) / 2 / median:.0%}"


def describe(row: Row, samples: Samples) -> str:
    medians = {name: statistics.median(times) for name, times in samples.items()}
    ours = medians.pop("devhal")
    peers = "; ".join(f"{name} {show(samples[name])}" for name in medians)
    verdicts = []
    for peer, limit in row.targets.items():
        rivals = [t for name, t in medians.items() if peer == FASTEST or name.startswith(peer)]
        if rivals:
            ratio = ours / min(rivals)
            outcome = "met" if ratio <= limit else "MISSED"
            verdicts.append(f"{ratio:.2f}x {peer} ({limit:.3g}x, {outcome})")
    return f"| {row.title} | {show(samples['devhal'])} | {peers} | {'; '.join(verdicts)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, help="a Python with PyTorch and MLX")
    parser.add_argument("--native", help="the program streams_benchmark, for the C++ rows")
    parser.add_argument("--only", nargs="*", choices=LIBRARY_ROWS, default=list(LIBRARY_ROWS))
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be 2 or more, to give a spread")

    print("| Work | devhal | Peers | Time ratio (target) |\n|---|---|---|---|")
    for row, samples in measure_libraries(arguments.only, arguments.peers, arguments.rounds):
        print(describe(row, samples), flush=True)
    if arguments.native:
        for row, samples in measure_native(arguments.native, arguments.rounds):
            print(describe(row, samples), flush=True)


if __name__ == "__main__":
    main()
