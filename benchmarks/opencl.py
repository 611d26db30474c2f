"""Prints devhal's speed on an OpenCL device beside PyOpenCL's and CLBlast's, measured in turns."""

from __future__ import annotations

import argparse
import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl
from compare import Row, describe
from pyopencl import array, clmath, tools

import devhal

cl: Any = pyopencl  # Its annotations are incomplete.
Step = Callable[[], object]
LARGE = 16 << 20
ADD = "a[i] + b[i]"


@dataclass(frozen=True)
class Case:
    row: Row
    ours: Step
    peer: Step
    floor: Step | None = None
    between_waits: int = 1
    waits: int = 3


class Peer:
    """PyOpenCL on the same device, with a context, a queue and a memory pool of its own."""

    def __init__(self) -> None:
        stream = devhal.Stream()
        device = cl.CommandQueue.from_int_ptr(stream.native_handle).device
        self.queue = cl.CommandQueue(cl.Context([device]))
        self.pool = tools.MemoryPool(tools.ImmediateAllocator(self.queue))

    def both(self, *shape: int) -> tuple[devhal.Tensor, Any]:
        values = np.random.default_rng(0).random(shape, np.float32)
        return devhal.Tensor(values), array.to_device(self.queue, values, allocator=self.pool)

    def bare_launch(self, formula: str, a: Any, b: Any) -> Step:
        """One call of clEnqueueNDRangeKernel, with its output allocated and its arguments set."""
        source = f"""kernel void map(global float* out, global float* a, global float* b) {{
            size_t i = get_global_id(0);
            out[i] = {formula};
        }}"""
        kernel, out = cl.Program(self.queue.context, source).build().map, a.copy()
        kernel.set_args(out.data, a.data, b.data)
        self.kept = (out, a, b)
        size = (a.size,)
        return lambda: cl.enqueue_nd_range_kernel(self.queue, kernel, size, None)

    def gemm(self, a: Any, b: Any) -> Step:
        """CLBlast called directly on square matrices, with all memory allocated beforehand."""
        blast = ctypes.CDLL("libclblast.so.1")
        n, zero = ctypes.c_size_t(len(a)), ctypes.c_size_t(0)
        shape = (101, 111, 111, n, n, n)  # Row-major, and neither transposed.
        queue, size = ctypes.pointer(ctypes.c_void_p(self.queue.int_ptr)), ctypes.c_size_t()
        blast.CLBlastSGemmTempBufferSize(*shape, *[zero, n] * 3, queue, ctypes.byref(size))
        out, scratch = a.copy(), self.pool.allocate(max(size.value, 1))

        def step() -> object:
            x, y, z = ((ctypes.c_void_p(m.data.int_ptr), zero, n) for m in (a, b, out))
            factors = (ctypes.c_float(1), *x, *y, ctypes.c_float(0), *z)
            temporary = ctypes.c_void_p(scratch.int_ptr)
            if status := blast.CLBlastSgemmWithTempBuffer(*shape, *factors, queue, None, temporary):
                raise RuntimeError(f"CLBlast gave {status}")
            return out

        return step


def make_case(key: str, peer: Peer) -> Case:
    if key.startswith("matmul"):
        size = int(key.partition("-")[2])
        (x, a), (y, b) = peer.both(size, size), peer.both(size, size)
        row = Row(f"matmul, {size} square", {"CLBlast": 1.05})
        return Case(row, lambda: x @ y, peer.gemm(a, b), waits=max(1, 1024 // size))
    if key.startswith("tiny"):
        (x, a), (y, b) = peer.both(2, 2), peer.both(2, 2)
        queued = key == "tiny-queued"
        title = "a + b, 2x2, " + ("a wait after every 100" if queued else "complete")
        counts = (100, 10) if queued else (1, 1000)
        row = Row(title, {"PyOpenCL": 0.5})
        return Case(row, lambda: x + y, lambda: a + b, peer.bare_launch(ADD, a, b), *counts)
    (x, a), (y, b) = peer.both(LARGE), peer.both(LARGE)
    steps: dict[str, tuple[str, Step, Step]] = {
        "add": ("a + b", lambda: x + y, lambda: a + b),
        "exp": ("exp", lambda: devhal.ops.exp(x), lambda: clmath.exp(a)),
        "sum": ("sum", lambda: devhal.ops.sum(x), lambda: array.sum(a)),
    }
    title, ours, theirs = steps[key]
    formula = {"add": ADD, "exp": "exp(a[i])"}.get(key)
    floor = peer.bare_launch(formula, a, b) if formula else None
    return Case(Row(f"{title}, 16 Mi float32", {"PyOpenCL": 1.05}), ours, theirs, floor)


def seconds_per_step(case: Case, step: Step, wait: Step) -> float:
    batch = range(case.between_waits)
    start = time.perf_counter()
    for _ in range(case.waits):
        for _ in batch:
            step()
        wait()
    return (time.perf_counter() - start) / case.waits / case.between_waits


def measure(case: Case, peer: Peer, rounds: int) -> str:
    ours: Any = case.ours()
    theirs: Any = case.peer()
    np.testing.assert_allclose(ours.asnumpy(), theirs.get(), rtol=1e-3)
    del ours, theirs
    contenders: dict[str, tuple[Step, Step]] = {
        "devhal": (case.ours, devhal.current_stream().synchronize),
        next(iter(case.row.targets)): (case.peer, peer.queue.finish),
    }
    if case.floor:
        contenders["a bare launch"] = (case.floor, peer.queue.finish)
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, (step, wait) in contenders.items():
            samples[name].append(seconds_per_step(case, step, wait))
    return describe(case.row, {name: times[1:] for name, times in samples.items()})


def main() -> None:
    keys = ["tiny", "tiny-queued", "add", "exp", "sum", "matmul-128", "matmul-256", "matmul-1024"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=int, default=0, help="the OpenCL device's id")
    parser.add_argument("--only", nargs="*", choices=keys, default=keys)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error("--rounds must be 2 or more, to give a spread")

    devhal.set_device("OpenCL", arguments.device)
    peer = Peer()
    print(f"{peer.queue.device.name}; {peer.queue.device.platform.version}\n")
    print("| Work | devhal | Peers | Time ratio (target) |\n|---|---|---|---|")
    for key in arguments.only:
        print(measure(make_case(key, peer), peer, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
