"""Prints the speed of users' kernels on the CPU beside PyTorch's and Numba's, measured in turns."""

from __future__ import annotations

import importlib
import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from compare import show
from gpu_timing import Sampler, Table, in_turns, until_complete
from portable_kernels import axpy, inputs, our_calls, peer_name, torch_calls

import devhal

numba: Any = importlib.import_module("numba")
torch: Any = importlib.import_module("torch")
SIDE = 4096


def numba_axpy(x: Any, y: Any, a: float) -> None:
    for i in range(len(x)):
        y[i] += a * x[i]


def numba_softmax(x: Any, y: Any) -> None:
    for i in numba.prange(len(x)):
        top, total = x[i].max(), np.float32(0)
        for j in range(x.shape[1]):
            y[i, j] = np.exp(x[i, j] - top)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total


def numba_layer_norm(x: Any, scale: Any, shift: Any, y: Any) -> None:
    n = x.shape[1]
    for i in numba.prange(len(x)):
        total = squares = np.float32(0)
        for j in range(n):
            total += x[i, j]
        mean = total / np.float32(n)
        for j in range(n):
            squares += (x[i, j] - mean) * (x[i, j] - mean)
        factor = np.float32(1 / np.sqrt(squares / n + 1e-5))
        for j in range(n):
            y[i, j] = (x[i, j] - mean) * factor * scale[j] + shift[j]


def numba_gelu(x: Any, y: Any) -> None:
    for i in numba.prange(len(x)):
        for j in range(x.shape[1]):
            tail = np.float32(math.erf(x[i, j] * np.float32(0.70710678)))
            y[i, j] = np.float32(0.5) * x[i, j] * (np.float32(1) + tail)


def numba_calls(x: Any, scale: Any, shift: Any, y: Any) -> dict[str, Callable[[], Any]]:
    """With fast-math, without which its sums would not vectorise."""
    parallel = numba.njit(parallel=True, fastmath=True)
    return {
        "Softmax": partial(parallel(numba_softmax), x, y),
        "Layer norm": partial(parallel(numba_layer_norm), x, scale, shift, y),
        "GELU": partial(parallel(numba_gelu), x, y),
    }


def timing(step: Callable[[], object], repeats: int) -> Sampler:
    timed = until_complete(devhal.synchronize, step, repeats)

    def sample() -> float:
        time.sleep(0.05 if repeats < 100 else 0)  # The last library's threads may still spin.
        return timed()

    return sample


def tiny(table: Table) -> None:
    x, y, arrays = devhal.ones(4), devhal.ones(4), np.ones((2, 4), np.float32)
    compiled, (a, b) = numba.njit(numba_axpy), arrays
    steps = {
        "devhal": lambda: axpy(x, y, 2.0, items=4),
        "A built-in op": lambda: x + y,
        "Numba": lambda: compiled(a, b, 2.0),
    }
    times = in_turns({name: timing(step, 20_000) for name, step in steps.items()}, 15)
    for peer, target in (("A built-in op", 2), ("Numba", 1)):
        table.row("A tiny kernel", partial(cells, times, [peer], target))


def cells(times: dict[str, list[float]], peers: list[str], target: float) -> list[str]:
    ratio = statistics.median(times["devhal"]) / min(statistics.median(times[p]) for p in peers)
    shown = "; ".join(f"{peer} {show(times[peer])}" for peer in peers)
    return [show(times["devhal"]), shown, f"{ratio:.2f}x ({target:g}x)"]


def large(table: Table) -> None:
    arrays = [*inputs(SIDE), np.zeros((SIDE, SIDE), np.float32)]
    tensors = list(map(devhal.Tensor, arrays))
    peers = {
        "PyTorch": torch_calls(torch, *map(torch.from_numpy, arrays)),
        "Numba": numba_calls(*arrays),
    }
    for name, ours in our_calls(*tensors).items():
        steps = {"devhal": ours} | {peer: calls[peer_name(name)] for peer, calls in peers.items()}
        ours()
        np.testing.assert_allclose(tensors[-1].asnumpy(), steps["PyTorch"](), 1e-4, 1e-5)
        times = in_turns({each: timing(step, 5) for each, step in steps.items()}, 15)
        table.row(f"{name}, {SIDE} square", partial(cells, times, ["PyTorch", "Numba"], 1))


def main() -> None:
    table = Table("Kernel on the CPU", "devhal", "Peers", "Time ratio to the faster (target)")
    tiny(table)
    large(table)


if __name__ == "__main__":
    main()
