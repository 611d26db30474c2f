"""Whatever call a driver takes signal handlers in, the program has its own afterwards."""

import shutil

import pytest

from opencl_support import STRICT
from support import run_python

# The layer must not be loaded before OpenCL is, or it would be one of the program's libraries.
USE_OPENCL = f"""
        import ctypes, signal
        def use_opencl():
            x = devhal.ones((256, 256))
            (x @ x).asnumpy()
        def variable(kind, name):
            return kind.in_dll(ctypes.CDLL({STRICT!r}), name)
"""


def run_with_a_taker(call, program, clblast=STRICT):
    return run_python(
        USE_OPENCL + program,
        OPENCL_LAYERS=STRICT,
        DEVHAL_CLBLAST=clblast,
        STRICT_TAKES_SIGNALS_IN=call,
    )


@pytest.mark.parametrize(
    "call",
    [
        "clGetPlatformInfo",
        "clCreateContext",
        "clBuildProgram",
        "clEnqueueNDRangeKernel",
        "CLBlastSgemmWithTempBuffer",
        "dlopen",
    ],
)
def test_a_handler_that_a_driver_installs_is_taken_out(call, tmp_path):
    program = """
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        use_opencl()
        assert variable(ctypes.c_int, "strict_signals_taken").value > 0
        signal.raise_signal(signal.SIGUSR1)
    """
    clblast = shutil.copy(STRICT, tmp_path) if call == "dlopen" else STRICT
    assert run_with_a_taker(call, program, clblast) == "handled"


def while_a_kernel_compiles(steps):
    """Runs a line of the program while a stream's thread is held inside the compiler."""
    program = f"""
        import threading
        signal.signal(signal.SIGUSR1, lambda *_: print("earlier"))
        x, reached, go_on = devhal.Tensor([1.0]), threading.Event(), threading.Event()
        hold = ctypes.CFUNCTYPE(None)(lambda: (reached.set(), go_on.wait()) and None)
        hook = variable(ctypes.c_void_p, "strict_after_taking_signals")
        hook.value = ctypes.cast(hold, ctypes.c_void_p).value
        y = x + x
        reached.wait()
        hook.value = None
        {steps}
        go_on.set()
        y.asnumpy()
        signal.raise_signal(signal.SIGUSR1)
    """
    return run_with_a_taker("clBuildProgram", program)


def test_a_handler_that_the_program_installs_during_a_compilation_stays():
    steps = "signal.signal(signal.SIGUSR1, lambda *_: print('later'))"
    assert while_a_kernel_compiles(steps) == "later"


def test_so_does_that_of_a_library_which_it_loads_meanwhile(tmp_path):
    library = shutil.copy(STRICT, tmp_path)  # As it loads, it has the signal ignored.
    steps = f"import os; os.environ['STRICT_TAKES_SIGNALS_IN'] = 'dlopen'; ctypes.CDLL({library!r})"
    assert while_a_kernel_compiles(steps) == ""


def test_compilations_that_overlap_do_not_put_back_each_others_handlers():
    steps = "(-devhal.Tensor([1.0], device='opencl:1')).asnumpy()"
    assert while_a_kernel_compiles(steps) == "earlier"
