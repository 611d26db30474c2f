"""Helpers for the Python tests. DEVHAL_TEST_DEVICE names the device that they run on."""

import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy as np

import devhal

ROOT = Path(__file__).resolve().parents[2]
DEVICE = devhal.Context(os.environ.get("DEVHAL_TEST_DEVICE", "cpu"))
ON_CPU = DEVICE.device_type == "cpu"
# Memory that launched functions can reach and that DEVICE copies quickly.
HOST = DEVICE if ON_CPU else devhal.cpu_pinned()
with DEVICE:
    TARGET = devhal.get_current_device().device_target
PAGES_MOVE = TARGET != "OpenCL"
OTHER = devhal.Context(DEVICE.device_type, 1) if ON_CPU else devhal.cpu(1)
PATIENCE = 60  # Seconds after which a wait that should end counts as a hang.

DTYPES = [
    devhal.bool_,
    devhal.int8,
    devhal.uint8,
    devhal.int32,
    devhal.int64,
    devhal.float16,
    devhal.bfloat16,
    devhal.float32,
    devhal.float64,
]


def device_lacks(op, dtype):
    """Whether the manual says that the test device refuses an op on a dtype."""
    narrow_floats = (devhal.float16, devhal.bfloat16, devhal.float32)
    return TARGET == "Ascend" and op == "matmul" and dtype not in narrow_floats


class Gate:
    """Holds a stream until it is opened, or until its `with` block ends."""

    def __init__(self, stream, reads=(), writes=()):
        self._open = threading.Event()
        self.reached = threading.Event()
        stream.launch(self._hold, reads, writes)

    def _hold(self, *views):
        self.reached.set()
        assert self._open.wait(PATIENCE), "the gate was never opened"

    def open(self):
        self._open.set()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.open()


def fail(*views):
    raise KeyError("boom")


def assert_holds(tensor, expected):
    actual = tensor.asnumpy()
    np.testing.assert_array_equal(actual, np.asarray(expected))


def build_c_library(source, path):
    command = [os.environ.get("CXX", "c++"), "-xc", "-shared", "-fPIC", "-o", path, "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def standin_frameworks(folder, *flags):
    """The variables under which `import torch` and `import cupy` give their stand-ins."""
    source, library = ROOT / "tests/standins/frameworks", folder / "libc10.so"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-shared", "-fPIC", *flags]
    subprocess.run(
        [*command, "-Wl,-soname,libc10.so", source / "c10.cpp", "-o", library], check=True
    )
    path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": path, "STANDIN_C10": str(library)}


def start_python(code, imports="import devhal, numpy as np\n", **variables):
    """Starts a fresh interpreter on the test device, with `devhal` and `np` imported."""
    program = imports + textwrap.dedent(code)
    return subprocess.Popen(
        [sys.executable, "-u", "-c", program],
        env={**os.environ, "DEVHAL_DEVICE": DEVICE.device_type, **variables},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    with process:
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run_python(code, **variables):
    """Runs a program that must succeed quietly, and returns what it printed."""
    result = finish(start_python(code, **variables))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()
