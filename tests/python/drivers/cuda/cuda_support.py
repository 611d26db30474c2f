"""Helpers for the CUDA tests, which use the driver API as a user's own code would."""

import contextlib
import ctypes
import faulthandler
import importlib.util
import os
import textwrap
from pathlib import Path

from standin import Standin
from support import DEVICE, PATIENCE, ROOT, finish, start_python  # noqa: F401 (for programs)

MiB = 1 << 20
ON_GPU = DEVICE.device_type == "gpu"
libcuda = ctypes.CDLL("libcuda.so.1") if ON_GPU else None
ON_STANDIN = hasattr(libcuda, "standin_calls")
standin = Standin("libcuda.so.1") if ON_STANDIN else None
STANDIN_FOLDER = Path(os.environ.get("DEVHAL_CUDA_PATH", ""))

# The start of a program that forks.
FORK = """
import warnings
warnings.simplefilter("ignore", DeprecationWarning)

def in_child(step):
    if (pid := os.fork()) == 0:
        try:
            step()
            os._exit(0)
        except BaseException as error:
            print(repr(error), file=sys.stderr)
            os._exit(1)
    assert os.waitpid(pid, 0)[1] == 0

def add():
    assert (devhal.ones(2) + 1).asnumpy().tolist() == [2, 2]
"""

# gpu-check aborts a test that hangs. A program that the test started then writes its stacks there.
if "DEVHAL_TEST_LOG" in os.environ and not faulthandler.is_enabled():
    faulthandler.enable(os.open(os.environ["DEVHAL_TEST_LOG"], os.O_WRONLY | os.O_APPEND))


def on_standin(test):
    """Leaves a test out on a real GPU."""
    return test if ON_STANDIN else None


def installed(module):
    return importlib.util.find_spec(module) is not None


def torch_has_cuda():
    spec = importlib.util.find_spec("torch")
    return spec is not None and any(Path(spec.origin).parent.glob("lib/libtorch_cuda*"))


def cu(name, *arguments):
    """Calls the driver. Integers are passed in 64 bits."""
    widened = [ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments]
    status = getattr(libcuda, name)(*widened)
    assert status == 0, f"{name} gave {status}"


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


_libc = ctypes.CDLL("libc.so.6")
_semaphores = []  # CUDA may reach one after its block has ended.


@contextlib.contextmanager
def held(handle, device_id=0):
    """Holds a native stream on the device's side, where devhal cannot see why it is slow.

    The host function is libc's `sem_wait`. One written in Python would need the GIL, which the
    call that it holds up may have.
    """
    semaphore = (ctypes.c_int64 * 4)()
    _semaphores.append(semaphore)
    assert _libc.sem_init(semaphore, 0, 0) == 0
    with own_context(device_id):
        cu("cuLaunchHostFunc", handle, _libc.sem_wait, semaphore)
    try:
        yield
    finally:
        _libc.sem_post(semaphore)


def work_calls():
    """The stand-in's counts, less the calls that only look after the thread's state."""
    calls = standin.calls().items()
    return {name: n for name, n in calls if "Current" not in name and "CaptureMode" not in name}


def with_helpers(code):
    """A program for a fresh interpreter, with pytest and all that this module has."""
    folders = [
        str(ROOT / "tests" / f) for f in ("python", "python/drivers/cuda", "standins/common")
    ]
    prelude = f"import os, sys, threading, pytest; sys.path += {folders}\n"
    return prelude + "from cuda_support import *\n" + textwrap.dedent(code)


def run(code, **variables):
    """Runs a program that must succeed quietly, and returns what it printed."""
    result = finish(start_python(with_helpers(code), **variables))
    assert (result.returncode, result.stderr) == (0, ""), f"{result.returncode}\n{result.stderr}"
    return result.stdout.strip()
