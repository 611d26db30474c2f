"""Prints the speed of users' kernels and of graphs on a GPU, beside CuPy's and PyTorch's."""

from __future__ import annotations

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from compare import show
from gpu_libraries import CuPy, Devhal, PyTorch, Step
from gpu_timing import Sampler, Table, completing, in_turns, on_standin, parse_arguments, submitting
from portable_kernels import TINY_OPS, axpy, inputs, our_calls, peer_name, tiny_ops, torch_calls

import devhal

RAW_AXPY = """
extern "C" __global__ void axpy(const float* x, float* y, float a, long long n) {
  long long i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}"""

# Our sampler, and what makes the peer's.
Case = tuple[Sampler, Callable[[], Sampler]]


def launch() -> Case:
    x, y = devhal.ones(4), devhal.ones(4)

    def peer() -> Sampler:
        library = CuPy()
        kernel = library.cupy.RawKernel(RAW_AXPY, "axpy")
        arguments = (*map(library.on_gpu, (x.asnumpy(), y.asnumpy())), np.float32(2), np.int64(4))
        return submitting(library, lambda: kernel((1,), (32,), arguments))

    return submitting(Devhal(), lambda: axpy(x, y, 2.0, items=4)), peer


def large(name: str, side: int) -> Case:
    values, y = inputs(side), devhal.empty((side, side))
    x, scale, shift = map(devhal.Tensor, values)
    call = our_calls(x, scale, shift, y)[name]
    call()

    def peer() -> Sampler:
        library = PyTorch()
        theirs = torch_calls(library.torch, *map(library.on_gpu, [*values, values[0]]))[
            peer_name(name)
        ]
        np.testing.assert_allclose(y.asnumpy(), theirs().cpu().numpy(), 1e-4, 1e-5)
        return completing(library, theirs, repeats=100)

    return completing(Devhal(), call, repeats=100), peer


def replay() -> Case:
    values = np.full((2, 2), 0.5, np.float32)
    with devhal.Graph() as graph:
        result = tiny_ops(devhal.Tensor(values), devhal.Tensor(values))
    ours = completing(Devhal(), graph.replay)
    ours()
    np.testing.assert_allclose(result.asnumpy(), tiny_ops(values, values), 1e-6)

    def peer() -> Sampler:
        library = PyTorch()
        a, b = library.on_gpu(values), library.on_gpu(values)
        tiny_ops(a, b)
        theirs: Any = library.torch.cuda.CUDAGraph()
        with library.torch.cuda.graph(theirs):
            theirs.kept = (a, b, tiny_ops(a, b))
        step: Step = theirs.replay
        return completing(library, step)

    return ours, peer


def compare(rounds: int, target: float, case: Callable[[], Case]) -> list[str]:
    ours, make_peer = case()
    try:
        samplers = {"devhal": ours} if on_standin() else {"devhal": ours, "peer": make_peer()}
    except ImportError:
        samplers = {"devhal": ours}
    times = in_turns(samplers, rounds)
    if "peer" not in times:
        return [show(times["devhal"]), "", "", f"{target}x, not judged"]
    ratio = statistics.median(times["devhal"]) / statistics.median(times["peer"])
    verdict = "met" if ratio <= target else "MISSED"
    return [*map(show, times.values()), f"{ratio:.2f}x", f"{target}x, {verdict}"]


def main() -> int:
    rounds = parse_arguments(argparse.ArgumentParser(description=__doc__)).rounds
    devhal.set_device("GPU")
    side = 4 if on_standin() else 4096
    table = Table("Work, and its peer", "devhal", "Peer", "Ratio", "Target")
    table.row("A tiny kernel, submitted; CuPy's RawKernel", partial(compare, rounds, 0.7, launch))
    for name in ("Softmax", "Softmax, exp twice", "Layer norm", "GELU"):
        case = partial(large, name, side)
        table.row(f"{name}, {side} square; PyTorch", partial(compare, rounds, 1.1, case))
    table.row(f"A replay of {TINY_OPS} tiny ops; PyTorch", partial(compare, rounds, 1.05, replay))
    return int(table.failed)


if __name__ == "__main__":
    sys.exit(main())
