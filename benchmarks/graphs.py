"""Prints the time and the memory of graphs on the CPU, beside the same work run directly."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from compare import show
from gpu_timing import MiB, Sampler, Table, in_turns, until_complete
from portable_kernels import TINY_OPS, gelu, softmax, tiny_ops

import devhal
from devhal import Graph, Tensor, ops

REPEATS = 200


def callers_share(graph: Graph) -> Sampler:
    def sample() -> float:
        gate = threading.Event()
        devhal.current_stream().launch(gate.wait)
        start = time.perf_counter()
        for _ in range(REPEATS):
            graph.replay()
        taken = time.perf_counter() - start
        gate.set()
        devhal.synchronize()
        return taken / REPEATS

    return sample


def replay() -> list[str]:
    work = partial(tiny_ops, devhal.full((2, 2), 0.5), devhal.full((2, 2), 0.5))
    with Graph() as graph:
        work()
    complete = partial(until_complete, devhal.synchronize, repeats=REPEATS)
    times = in_turns({"replay": complete(graph.replay), "direct": complete(work)}, 15)
    replayed, direct = map(statistics.median, times.values())
    return [*map(show, times.values()), f"{replayed / direct:.2f}x (0.25x)"]


def share(steps: int, tensors: int) -> list[str]:
    outside = [devhal.ones(4) for _ in range(tensors)]
    with Graph() as graph:
        total = outside[0]
        for step in range(steps):
            total = total + outside[step % tensors]
    return [show(in_turns({"": callers_share(graph)}, 5)[""]), "", ""]


def transformer(x: Tensor, weights: list[Tensor]) -> Tensor:
    """Six layers, of one head."""
    for _ in range(6):
        query, key, value, mix, up, down = weights
        scores = ops.matmul(x @ query, x @ key, transpose_b=True)
        softmax(scores, scores, len(x), groups=len(x))
        x = x + (scores @ (x @ value)) @ mix
        del scores
        wide = x @ up
        gelu(wide, wide, items=wide.size)
        x = x + wide @ down
        del wide
    return x


def training(x: Tensor, weights: list[Tensor]) -> Tensor:
    """Keeps twelve layers' activations, and uses them in reverse."""
    kept = []
    for _ in range(6):
        for weight in weights[4:]:
            x = ops.relu(x @ weight)
            kept.append(x)
    while kept:
        x = ops.matmul(x * kept.pop(), weights[4 + len(kept) % 2], transpose_b=True)
    return x


def memory(model: Callable[[Tensor, list[Tensor]], Tensor]) -> list[str]:
    shapes = [(512, 512)] * 4 + [(512, 2048), (2048, 512)]
    x = Tensor(np.random.default_rng(0).standard_normal((1024, 512), np.float32))
    weights = [devhal.full(shape, 1e-3) for shape in shapes]
    before = devhal.memory_allocated()
    devhal.reset_peak_memory_stats()
    model(x, weights)
    direct = devhal.max_memory_allocated() - before
    with Graph() as graph:
        result = model(x, weights)
    held = devhal.memory_allocated() - before
    return [
        f"{graph.nbytes / MiB:.1f} MiB, and {result.nbytes / MiB:.1f} MiB of result",
        f"{direct / MiB:.1f} MiB",
        f"{graph.nbytes / direct:.2f}x; {held / direct:.2f}x in all (1.05x and 2 MiB)",
    ]


def main() -> None:
    table = Table("Graph on the CPU", "Graph", "Direct", "Ratio (target)")
    table.row(f"{TINY_OPS} tiny ops, complete", replay)
    for steps, tensors in ((200, 2), (2000, 2), (2000, 200)):
        title = f"The caller's share: {steps:,} ops on {tensors} outside tensors"
        table.row(title, partial(share, steps, tensors))
    table.row("Memory of a transformer", partial(memory, transformer))
    table.row("Memory of a training step", partial(memory, training))


if __name__ == "__main__":
    main()
