"""Compiles kernels.cpp for this processor, and declares its functions to ctypes."""

from __future__ import annotations

import ctypes
import os
import platform
import shlex
import subprocess
from ctypes import c_float, c_int, c_int64, c_void_p
from pathlib import Path

# Each function's result, and its numbers of tensors, integers and floats.
SIGNATURES = {
    "embed": (c_int, 8, 4, 1),
    "attend_scratch": (c_int64, 0, 2, 0),
    "attend": (None, 5, 3, 0),
    "add_and_norm": (None, 5, 2, 1),
    "add_and_gelu": (None, 2, 2, 0),
    "pool": (None, 3, 2, 0),
}


def compile_kernels(folder: Path) -> Path:
    library, source = folder / "kernels.so", Path(__file__).with_name("kernels.cpp")
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    flags = ["-O3", "-march=native", "-fopenmp-simd", "-fno-trapping-math", "-fno-math-errno"]
    if platform.machine() == "x86_64":
        flags.append("-mprefer-vector-width=512")
    try:
        command = [*compiler, "-std=gnu++17", *flags, "-shared", "-fPIC", "-o", str(library)]
        subprocess.run([*command, str(source)], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise OSError(f"cannot compile the kernels; set CXX to g++ or clang++: {error}") from None
    return library


def load_kernels(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for name, (result, tensors, integers, floats) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype = result
        function.argtypes = [*[c_void_p] * tensors, *[c_int64] * integers, *[c_float] * floats]
    return library
