"""Every normal end of a process runs its queued work first, and prints unseen failures."""

import subprocess
import sys
import textwrap

import pytest

from support import PATIENCE, run_python

pytestmark = pytest.mark.host

# The gate opens once the main thread gives up the GIL, which it does next when the exit waits.
HOLD = """
import sys, threading
def hold_until_the_exit_waits():
    sys.setswitchinterval(1000)
    stream, ending = devhal.Stream(), threading.Event()
    stream.launch(ending.wait)
    stream.launch(lambda: sum(range(3_000_000)))
    return stream, ending
"""


def test_queued_work_runs_before_the_programs_exit_handlers():
    program = """
        import atexit
        stream, ending = hold_until_the_exit_waits()
        atexit.register(print, "handler")
        stream.launch(lambda: print("work"))
        ending.set()
    """
    assert run_python(HOLD + textwrap.dedent(program)) == "work\nhandler"


def test_an_exit_handler_can_still_catch_the_failure():
    program = """
        import atexit
        @atexit.register
        def finish():
            try:
                devhal.synchronize()
            except devhal.DeviceError:
                print("caught")
        devhal.Stream().launch(lambda: 1 / 0)
    """
    assert run_python(program) == "caught"


WORKER = """
def double(rows):
    stream, ending = hold_until_the_exit_waits()
    with stream:
        rows *= 2
    stream.launch(lambda: 1 / 0)
    ending.set()

def double_in_a_thread(rows):
    def late():
        threading.main_thread().join()
        double(rows)
    threading.Thread(target=late).start()

def get_stuck_and_raise(rows):
    devhal.Stream().launch(threading.Event().wait)
    raise KeyError

if __name__ == "__main__":
    import multiprocessing
    rows = devhal.ones(4).share_memory()
    context = multiprocessing.get_context(sys.argv[1])
    worker = context.Process(target=globals()[sys.argv[2]], args=(rows,))
    worker.start()
    worker.join()
    print(worker.exitcode, rows)
"""


def run_worker(folder, method, target):
    script = folder / "worker.py"
    script.write_text("import devhal\n" + HOLD + WORKER)
    command = [sys.executable, "-W", "ignore", script, method, target]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)


@pytest.mark.parametrize("target", ["double", "double_in_a_thread"])
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_runs_its_queued_work_and_prints_an_unseen_failure(tmp_path, method, target):
    result = run_worker(tmp_path, method, target)
    assert result.stdout == "0 [2. 2. 2. 2.]\n"
    assert result.stderr.count("no wait saw this error") == 1


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_worker_that_raises_outlasts_stuck_work(tmp_path, method):
    assert run_worker(tmp_path, method, "get_stuck_and_raise").stdout == "1 [1. 1. 1. 1.]\n"
