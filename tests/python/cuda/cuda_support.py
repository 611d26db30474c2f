"""Helpers for the CUDA tests, which use the driver API as a user's own code would."""

import contextlib
import ctypes
import importlib.util
import os
import textwrap
import threading
from pathlib import Path

from standin import Standin
from support import DEVICE, PATIENCE, ROOT, run_python

MiB = 1 << 20
ON_GPU = DEVICE.device_type == "gpu"
libcuda = ctypes.CDLL("libcuda.so.1") if ON_GPU else None
ON_STANDIN = hasattr(libcuda, "standin_calls")
standin = Standin("libcuda.so.1") if ON_STANDIN else None
STANDIN_FOLDER = Path(os.environ.get("DEVHAL_CUDA_PATH", ""))


def installed(module):
    return importlib.util.find_spec(module) is not None


def torch_has_cuda():
    spec = importlib.util.find_spec("torch")
    return spec is not None and any(Path(spec.origin).parent.glob("lib/libtorch_cuda*"))


def cu(name, *arguments):
    """Calls the driver. Integers are passed in 64 bits."""
    widened = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    assert getattr(libcuda, name)(*widened) == 0, name


def result_of(name, *arguments):
    """Calls a function whose first parameter receives a handle."""
    result = ctypes.c_uint64()
    cu(name, ctypes.byref(result), *arguments)
    return result.value


def has_context(device_id):
    flags, active = ctypes.c_uint(), ctypes.c_int()
    cu("cuDevicePrimaryCtxGetState", device_id, ctypes.byref(flags), ctypes.byref(active))
    return bool(active.value)


@contextlib.contextmanager
def own_context(device_id=0):
    """Makes a device's primary context current, as PyTorch and CuPy do."""
    cu("cuInit", 0)
    context = result_of("cuDevicePrimaryCtxRetain", device_id)
    cu("cuCtxPushCurrent_v2", context)
    try:
        yield context
    finally:
        result_of("cuCtxPopCurrent_v2")
        cu("cuDevicePrimaryCtxRelease_v2", device_id)


_callbacks = []  # CUDA may still be returning from one after its block has ended.


@contextlib.contextmanager
def held(handle, device_id=0):
    """Holds a native stream on the device's side, where devhal cannot see why it is slow."""
    opened = threading.Event()
    _callbacks.append(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: opened.wait(PATIENCE)))
    with own_context(device_id):
        cu("cuLaunchHostFunc", handle, _callbacks[-1], None)
    try:
        yield
    finally:
        opened.set()


def work_calls():
    """The stand-in's counts, less the calls that only look after the thread's state."""
    calls = standin.calls().items()
    return {name: n for name, n in calls if "Current" not in name and "CaptureMode" not in name}


def with_helpers(code):
    """A program for a fresh interpreter, with pytest and all that this module has."""
    folders = [str(ROOT / "tests" / f) for f in ("python", "python/cuda", "standins/common")]
    prelude = f"import os, sys, pytest; sys.path += {folders}\nfrom cuda_support import *\n"
    return prelude + textwrap.dedent(code)


def run(code, **variables):
    return run_python(with_helpers(code), **variables)
