"""Ctrl-C, exit and long runs, each in a process of its own."""

import signal
import textwrap

import pytest

from support import ON_CPU, finish, run_python, start_python

STUCK = """
import sys, threading
stream, x, opened = devhal.Stream(), devhal.ones(2), threading.Event()
stream.launch(opened.wait)
with stream:
    x += 1
def flood():
    while True:
        stream.launch(int)
"""

RESIDENT = """
import os
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
def threads():
    return len(os.listdir("/proc/self/task"))
"""


def interrupt_when_asleep(process):
    """Sends SIGINT once the main thread, having announced itself, is blocked."""
    assert process.stdout.readline() == "waiting\n"
    asleep = 0
    while asleep < 200:
        with open(f"/proc/{process.pid}/stat") as stat:
            asleep = asleep + 1 if stat.read().rpartition(")")[2].split()[0] == "S" else 0
    process.send_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "wait",
    [
        "stream.synchronize()",
        "stream.record_event(devhal.Event(blocking=True)).synchronize()",
        "devhal.synchronize()",
        "x.asnumpy()",
        "devhal.Stream().access(reads=x).__enter__()",
        "flood()",
    ],
)
def test_ctrl_c_interrupts_any_wait_and_the_runtime_goes_on(wait):
    code = f"""
        try:
            print("waiting")
            {wait}
        except KeyboardInterrupt:
            opened.set()
            print(x)
        """
    process = start_python(STUCK + textwrap.dedent(code))
    interrupt_when_asleep(process)
    result = finish(process)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[2. 2.]\n", "")


def test_a_normal_exit_drains_the_queues_and_prints_an_unseen_error():
    code = """
        import atexit
        stream.launch(lambda: 1 / 0)
        stream.launch(lambda: print("drained"))
        atexit.register(opened.set)
        """
    result = finish(start_python(STUCK + textwrap.dedent(code)))
    assert (result.returncode, result.stdout) == (0, "drained\n")
    assert "no wait saw this error" in result.stderr
    assert "ZeroDivisionError" in result.stderr


def test_an_uncaught_exception_drops_unstarted_work_and_outlasts_stuck_work():
    code = """
        devhal.Stream().launch(threading.Event().wait)
        stream.launch(lambda: print("started"))
        # This thread opens the gate when it gets the GIL, which is when the exit starts to wait.
        import atexit
        exiting = threading.Lock()
        exiting.acquire()
        threading.Thread(target=lambda: (exiting.acquire(), opened.set()), daemon=True).start()
        atexit.register(exiting.release)
        sys.setswitchinterval(1000)
        raise KeyError
        """
    result = finish(start_python(STUCK + textwrap.dedent(code)))
    assert (result.returncode, result.stdout) == (1, "")


def test_ctrl_c_ends_an_exit_that_waits_for_stuck_work():
    process = start_python(STUCK + "import atexit; atexit.register(print, 'waiting')")
    interrupt_when_asleep(process)
    assert finish(process).returncode == 0


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("raise KeyError", 1)])
def test_exiting_amid_busy_threads_and_streams_never_crashes(ending, status):
    code = f"""
        import threading
        big = devhal.ones((300, 300) if {ON_CPU} else (8, 8))
        started = threading.Barrier(3)
        def churn():
            started.wait()
            while True:
                with devhal.Stream() as stream:
                    stream.launch(lambda: sum(range(1000)))
                    (big @ big).asnumpy()
        for _ in range(2):
            threading.Thread(target=churn, daemon=True).start()
        started.wait()
        for _ in range(20):
            kept = big @ big
            devhal.Stream().launch(lambda: sum(range(1000)))
        {ending}
        """
    for _ in range(5):
        result = finish(start_python(code))
        assert result.returncode == status, result.stderr


def test_queued_ops_and_events_leave_memory_flat():
    ops, events = (10_000_000, 1_000_000) if ON_CPU else (20_000, 20_000)
    code = f"""
        stream, other, x = devhal.Stream(), devhal.Stream(), devhal.zeros(1, devhal.int64)
        def run(x, ops, events):
            with stream:
                for _ in range(ops // 1000):
                    stream.launch(int)  # Keeps the tiny ops behind it from running inline.
                    for _ in range(1000):
                        x += 1
                for number in range(events):
                    other.wait_event(stream.record_event(devhal.Event(True)))
                    if {not ON_CPU} and number % 1000 == 0:
                        devhal.synchronize()  # A driver's own backlog takes memory if it lags.
            devhal.synchronize()
            return resident()
        warm = run(x, 10_000, 10_000)
        print(run(x, {ops}, {events}) - warm < 4 << 20, int(x))
        """
    assert run_python(RESIDENT + textwrap.dedent(code)) == f"True {ops + 10_000}"


def test_dropped_streams_leave_no_threads_or_memory_behind():
    code = f"""
        x = devhal.zeros(1, devhal.int64)
        def run(x, count):
            for _ in range(count):
                with devhal.Stream() as stream:
                    stream.launch(int)
                    x += 1
                stream.synchronize()
        devhal.synchronize()
        x.asnumpy()
        idle = threads()
        run(x, 500)
        warm = resident()
        run(x, {10_000 if ON_CPU else 500})
        while threads() > idle:
            os.sched_yield()
        print(resident() - warm < 8 << 20)
        """
    assert run_python(RESIDENT + textwrap.dedent(code)) == "True"


@pytest.mark.parametrize("call", ["repr(x)", "devhal.Tensor(array.T, 'float32')", "np.exp(x)"])
def test_exit_does_not_crash_a_daemon_thread_that_is_inside_numpy(call):
    code = f"""
        import threading
        array, started = np.ones((300, 300)), threading.Event()
        x = devhal.Tensor(array)
        def churn():
            while True:
                {call}
                started.set()
        threading.Thread(target=churn, daemon=True).start()
        started.wait()
        """
    for _ in range(3):
        assert finish(start_python(code)).returncode == 0


def test_a_wait_in_a_finalizer_does_not_hang_on_a_function_that_python_ended():
    code = """
        import sys, threading
        stream, began = devhal.Stream(), threading.Event()
        stream.launch(lambda: (began.set(), threading.Event().wait()))
        began.wait()
        class Waits:
            def __del__(self, wait=stream.synchronize):
                wait()
        sys.modules["waits"] = Waits()
        raise KeyError
        """
    result = finish(start_python(code))
    assert result.returncode == 1
    assert "Python has shut down under a launched function" in result.stderr


def test_a_normal_exit_runs_what_later_handlers_queue_even_after_a_caught_exception():
    program = """
        import atexit, code
        def save():
            for _ in range(3):
                stream.launch(lambda: print(sum(range(500_000)) > 0))
        atexit.register(save)
        import devhal
        stream = devhal.Stream()
        console = code.InteractiveInterpreter()
        console.write = len
        console.runsource("1 / 0")
        save()
        """
    assert run_python(program, imports="") == "\n".join(["True"] * 6)
