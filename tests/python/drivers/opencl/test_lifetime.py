"""Finding OpenCL, and leaving the process as it was: forks, signals, limits and exit."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from opencl_support import STRICT, run_strictly
from support import finish, run_python, start_python


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("LD_LIBRARY_PATH", ["no OpenCL loader was found", "ocl-icd-libopencl1"]),
        ("OCL_ICD_VENDORS", ["the OpenCL loader finds no driver", "pocl-opencl-icd"]),
        ("POCL_DEVICES", ["no OpenCL driver sees a device", "clinfo"]),
    ],
)
def test_info_says_what_is_missing_and_how_to_get_it(variable, words, tmp_path, monkeypatch):
    (tmp_path / "libOpenCL.so.1").write_text("not a library")
    monkeypatch.setenv(variable, str(tmp_path))
    printed = subprocess.check_output([sys.executable, "-m", "devhal", "info"], text=True)
    cause, remedy = printed.partition("OpenCL: not available\n")[2].splitlines()[:2]
    assert words[0] in cause
    assert words[1] in remedy


def test_a_program_that_does_not_name_opencl_does_not_start_it():
    program = """
        devhal.ones(3, device="cpu_pinned")
        devhal.configure(threads=1)
        with open("/proc/self/maps") as maps:
            print("libOpenCL" in maps.read())
    """
    assert run_python(program, DEVHAL_DEVICE="cpu") == "False"


@pytest.mark.parametrize(
    ("before", "outcome"),
    [
        ("None", "[1.]"),
        ("devhal.is_available('OpenCL')", "OpenCL was started before this process was forked"),
        ("devhal.ones(1, device='opencl:1')", "OpenCL was started before this process was forked"),
        ("devhal.ones(1), devhal.Stream().record_event()", "opencl:0 cannot be used"),
    ],
)
def test_a_forked_child_works_or_is_told_why_not(before, outcome):
    printed = run_python(f"""
        import os, sys, warnings
        warnings.simplefilter("ignore")
        kept = {before}
        if os.fork() == 0:
            del kept
            try:
                print(devhal.ones(1))
            except devhal.DeviceError as error:
                print(error)
            sys.exit()
        print(os.wait()[1], devhal.ones(2))
    """)
    assert printed.startswith(outcome)
    assert printed.endswith("\n0 [1. 1.]")


def test_the_programs_signals_stay_its_own(tmp_path):
    process = start_python(
        """
        import os, signal
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        print(devhal.ones(1))
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGUSR2)
        print("survived")
        """,
        POCL_CACHE_DIR=str(tmp_path),  # So that it compiles.
    )
    result = finish(process)
    assert (result.stdout, result.returncode) == ("[1.]\nhandled\n", -signal.SIGUSR2)


def test_a_limit_on_addresses_gives_an_error_rather_than_an_abort():
    printed = run_python("""
        import resource
        print(devhal.ones(1))
        with open("/proc/self/statm") as pages:
            used = int(pages.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), -1))
        try:
            devhal.ones(100 << 20)
        except devhal.OutOfMemoryError:
            print(devhal.ones(2))
    """)
    assert printed == "[1.]\n[1. 1.]"


@pytest.mark.parametrize(
    "ending",
    [
        "pass",
        "ctypes.CDLL(None).exit(0)",  # As a C++ program ends: Python has not drained the streams.
        "ctypes.PyDLL(None).exit(0)",  # The same with the GIL, which the function needs.
    ],
)
def test_exit_spares_a_drivers_destroyed_thread_local_variables(ending):
    program = f"""
        (devhal.ones(3) + 1).asnumpy()
        devhal.current_stream().launch(lambda: print("drained", flush=True))
        devhal.ops.exp(devhal.ones(3))  # Only the driver knows when this is complete.
        {ending}
    """
    assert run_strictly(program, STRICT_KEEPS_THREAD_LOCAL="1") == "drained"


def test_an_uncaught_exception_ends_the_process_before_exit_handlers_meet_a_compiler(tmp_path):
    program = """
        import ctypes, os, time
        libc = ctypes.CDLL(None)
        for x in [devhal.Tensor(np.ones((256, 256), dtype)) for dtype in "fd"]:
            with devhal.Stream():
                x @ x  # CLBlast compiles for far longer than the time of grace.
        while not next(os.walk(os.environ["POCL_CACHE_DIR"]))[1]:
            time.sleep(0.001)
        libc["__cxa_atexit"](libc.abort, None, None)  # As the compiler's would, if less surely.
        libc.printf(b"buffered")
        raise KeyError("boom")
    """
    result = finish(start_python(program, POCL_CACHE_DIR=str(tmp_path)))
    assert (result.returncode, result.stdout) == (1, "buffered")


@pytest.mark.parametrize("strict", [False, True])
def test_an_uncaught_exception_ends_the_process_while_a_thread_polls_a_held_queue(strict):
    program = f"""
        import ctypes, sys
        sys.path[:0] = {[str(Path(__file__).parents[up]) for up in (0, 2)]}
        from opencl_support import NativeGate, queue_of
        libc = ctypes.CDLL(None)
        # Each device adds a handler of ours. Other libraries' slow ones run before and between.
        held = devhal.Stream()
        libc["__cxa_atexit"](libc.usleep, 50_000, None)
        waiter = devhal.Stream(device="cpu:1")
        libc["__cxa_atexit"](libc.usleep, 50_000, None)
        NativeGate(queue_of(held))
        waiter.wait_event(held.record_event())
        raise KeyError("boom")
    """
    variables = {"OPENCL_LAYERS": STRICT, "STRICT_KEEPS_THREAD_LOCAL": "1"} if strict else {}
    result = finish(start_python(program, **variables))
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "KeyError: 'boom'")
