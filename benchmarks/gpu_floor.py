"""Prints devhal's times on a GPU, with no other library loaded, beside bare calls of the driver."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path

from compare import show
from gpu_libraries import Devhal, Step
from gpu_timing import CALLS, MiB, Sampler, Table, in_turns, on_standin, parse_arguments, submitting

import devhal

HERE = Path(__file__).resolve().parent
Samplers = dict[str, Sampler]  # devhal's, and then the floor's if there is one.


def call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    """Integers are passed in 64 bits."""
    widened = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    if status := getattr(library, name)(*widened):
        raise RuntimeError(f"{name} gave {status}")


def result_of(library: ctypes.CDLL, name: str, *arguments: object) -> int:
    """Calls a function whose first parameter receives a handle."""
    result = ctypes.c_uint64()
    call(library, name, ctypes.byref(result), *arguments)
    return result.value


def seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def compile_add(nvrtc: ctypes.CDLL, capability: tuple[int, int]) -> bytes:
    """The machine code of devhal's own float32 add, so that both launch the same kernel."""
    files = sorted((HERE.parent / "src/drivers/cuda/kernels").iterdir())
    texts = (ctypes.c_char_p * len(files))(*(file.read_bytes() for file in files))
    names = (ctypes.c_char_p * len(files))(*(file.name.encode() for file in files))
    source = b'#include "entry.cuh"\nDEVHAL_KERNEL(add, float32, float32)\n'
    program = result_of(nvrtc, "nvrtcCreateProgram", source, b"add.cu", len(files), texts, names)
    options = (ctypes.c_char_p * 2)(b"--std=c++17", b"--gpu-architecture=sm_%d%d" % capability)
    call(nvrtc, "nvrtcCompileProgram", program, len(options), options)
    size = ctypes.c_size_t()
    call(nvrtc, "nvrtcGetCUBINSize", program, ctypes.byref(size))
    image = ctypes.create_string_buffer(size.value)
    call(nvrtc, "nvrtcGetCUBIN", program, image)
    call(nvrtc, "nvrtcDestroyProgram", ctypes.byref(ctypes.c_uint64(program)))
    return image.raw


class Bare:
    """The driver, called directly."""

    def __init__(self) -> None:
        self.cuda = ctypes.CDLL("libcuda.so.1")
        call(self.cuda, "cuInit", 0)
        self.context = result_of(self.cuda, "cuDevicePrimaryCtxRetain", 0)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Outside this block devhal meets no current context, as in a program of its own."""
        call(self.cuda, "cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            result_of(self.cuda, "cuCtxPopCurrent_v2")

    @cached_property
    def launcher(self) -> tuple[int, Callable[[object, int], None]]:
        """A stream, and `launch_loop` with all but its last two arguments bound."""
        devhal.get_arch_list("GPU")  # This finds and loads NVRTC.
        maps = Path("/proc/self/maps").read_text()
        nvrtc = ctypes.CDLL(re.findall(r"/.*/lib(?:nvrtc|cuda_standin)\.so.*", maps)[0])
        image = compile_add(nvrtc, devhal.get_device_capability(0, "GPU") or (0, 0))
        with tempfile.TemporaryDirectory() as folder:
            source, built = str(HERE / "gpu_launch_loop.cpp"), f"{folder}/loop.so"
            compiler = os.environ.get("CXX", "c++")
            subprocess.run([compiler, "-O2", "-shared", "-fPIC", source, "-o", built], check=True)
            loop = ctypes.CDLL(built)
        with self.current():
            module = result_of(self.cuda, "cuModuleLoadData", image)
            kernel = result_of(
                self.cuda, "cuModuleGetFunction", module, b"devhal_add_float32_float32"
            )
            stream = result_of(self.cuda, "cuStreamCreateWithPriority", 1, 0)
        no_elements = ctypes.create_string_buffer(4096)  # Arguments that are all 0.
        launch = self.cuda.cuLaunchKernel
        return stream, partial(call, loop, "launch_loop", launch, kernel, stream, no_elements)

    def launching(self, *, waits: bool) -> float:
        stream, loop = self.launcher
        with self.current():
            taken = seconds(partial(loop, self.cuda.cuStreamSynchronize if waits else None, CALLS))
            call(self.cuda, "cuStreamSynchronize", stream)
        return taken / CALLS

    def allocating_and_freeing(self, size: int) -> tuple[float, float]:
        address = ctypes.c_uint64()
        with self.current():
            first = seconds(partial(call, self.cuda, "cuMemAlloc_v2", ctypes.byref(address), size))
            return first, seconds(partial(call, self.cuda, "cuMemFree_v2", address))


def tiny(bare: Bare) -> Samplers:
    a, b = devhal.ones((2, 2)), devhal.ones((2, 2))
    return {
        "devhal": submitting(Devhal(), lambda: a + b),
        "floor": partial(bare.launching, waits=False),
    }


def tiny_and_wait(bare: Bare) -> Samplers:
    a, b, stream = devhal.ones((2, 2)), devhal.ones((2, 2)), devhal.current_stream()

    def step() -> None:
        a + b
        stream.synchronize()

    return {"devhal": submitting(Devhal(), step), "floor": partial(bare.launching, waits=True)}


def tiny_read_back(bare: Bare) -> Samplers:
    a, b = devhal.ones((2, 2)), devhal.ones((2, 2))
    ours = submitting(Devhal(), lambda: (a + b).asnumpy())
    return {"devhal": ours, "floor": partial(bare.launching, waits=True)}


def start_cold() -> None:
    devhal.synchronize()
    devhal.empty_cache()


def cold_allocation(size: int, bare: Bare) -> Samplers:
    def sample() -> float:
        start_cold()
        return seconds(partial(devhal.empty, size, devhal.uint8))

    return {"devhal": sample, "floor": lambda: bare.allocating_and_freeing(size)[0]}


def emptying_the_cache(size: int, bare: Bare) -> Samplers:
    def sample() -> float:
        devhal.empty(size, devhal.uint8)
        devhal.synchronize()
        return seconds(devhal.empty_cache)

    return {"devhal": sample, "floor": lambda: bare.allocating_and_freeing(size)[1]}


def page_move(size: int, bare: Bare) -> Samplers:
    """The idle pages lie in 8 gaps between live blocks, and the pool may take no new page."""

    def sample() -> float:
        start_cold()
        blocks = [devhal.empty(size // 8, devhal.uint8) for _ in range(17)]
        del blocks[1::2]
        devhal.synchronize()
        devhal.configure(memory_limit=devhal.memory_reserved())
        try:
            return seconds(partial(devhal.empty, size, devhal.uint8))
        finally:
            devhal.configure(memory_limit=None)

    return {"devhal": sample}


def main() -> None:
    rounds = parse_arguments(argparse.ArgumentParser(description=__doc__)).rounds
    devhal.set_device("GPU")
    size = (32 if on_standin() else 2048) * MiB
    amount, bare = f"{size // MiB} MiB", Bare()

    def measure(case: Callable[[Bare], Samplers], floor: str, rounds: int) -> list[str]:
        ours, *others = in_turns(case(bare), rounds).values()
        if not others:
            return [show(ours), "", "", ""]
        ratio = statistics.median(ours) / statistics.median(others[0])
        return [show(ours), floor, show(others[0]), f"{ratio:.2f}x"]

    table = Table("Work", "devhal", "Floor", "Its time", "Ratio")
    for title, case, floor in (
        ("Tiny op, submitted", tiny, "cuLaunchKernel from C++"),
        ("Tiny op and a wait", tiny_and_wait, "and cuStreamSynchronize"),
        ("Tiny op and asnumpy", tiny_read_back, "the same"),
    ):
        table.row(title, partial(measure, case, floor, rounds))
    for title, sized, floor in (
        (f"Cold allocation of {amount}", cold_allocation, "cuMemAlloc"),
        (f"empty_cache of {amount}", emptying_the_cache, "cuMemFree"),
        (f"Page move of {amount}", page_move, ""),
    ):
        table.row(title, partial(measure, partial(sized, size), floor, min(rounds, 5)))
    sys.exit(int(table.failed))


if __name__ == "__main__":
    main()
