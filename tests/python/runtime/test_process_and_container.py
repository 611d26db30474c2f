"""A good guest in the process and its container."""

from pathlib import Path

import pytest

import devhal
from support import run_python

pytestmark = pytest.mark.host

FORKS = 'import os, warnings; warnings.simplefilter("ignore", DeprecationWarning)'


@pytest.mark.parametrize(
    ("name", "shown"),
    [(None, "devhal-stream"), ("loader", "loader"), ("é" * 20, "é" * 7), ("a\nb", "a\\x0ab")],
)
def test_a_thread_has_its_streams_name(name, shown):
    stream, seen = devhal.Stream(name=name), []
    stream.launch(lambda: seen.append(Path("/proc/thread-self/comm").read_bytes().decode()))
    stream.synchronize()
    assert seen == [shown + "\n"]


def test_a_subinterpreter_changes_nothing():
    run_python(
        """
        import sys
        name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
        module = __import__(name)
        module.destroy(module.create())
        with devhal.Stream() as stream:
            x = devhal.ones((1000, 1000))
            stream.launch(np.sum, reads=[x])
            assert float(devhal.ops.sum(x)) == 1e6
        devhal.configure(memory_limit="1GiB")
        """
    )


@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_running_out_under_a_ulimit_raises_memory_error(limit, field):
    printed = run_python(
        f"""
        {FORKS}
        import resource

        def fill(room):
            pages = int(open("/proc/self/statm").read().split()[{field}])
            used = pages * os.sysconf("SC_PAGE_SIZE")
            resource.setrlimit(resource.{limit}, (used + room, -1))
            square, kept = devhal.ones((600, 600)), []
            for size in (10 << 20, 100_000, 10):
                try:
                    while True:
                        kept.append(devhal.empty(size, devhal.uint8))
                except MemoryError:
                    pass
            for _ in range(3):
                del kept[0]
                try:
                    with devhal.Stream():
                        (square @ square).asnumpy()
                except MemoryError:
                    pass
            kept.clear()
            devhal.empty_cache()
            return float((square @ square)[0][0]) == 600

        for mebibytes in range(250, 400, 17):
            if os.fork() == 0:
                os._exit(0 if fill(mebibytes << 20) else 1)
            print(os.wait()[1])
        """
    )
    assert set(printed.split()) == {"0"}


def test_thousands_of_devices_leave_addresses_for_others():
    run_python(
        """
        devhal.configure(memory_limit="16GiB")
        kept = [devhal.empty(n, device=devhal.cpu(k)) for k in range(4200) for n in (4, 1 << 18)]
        np.empty(1 << 30, np.uint8)
        devhal.Stream().launch(int)
        assert float(kept[-1].copy_(3)[5]) == 3
        """
    )


def test_a_process_that_adopts_keepers_collects_them_and_no_other_child():
    printed = run_python(
        f"""
        {FORKS}
        import ctypes, time
        assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0  # PR_SET_CHILD_SUBREAPER

        def children():
            return {{int(pid) for task in os.listdir("/proc/self/task")
                    for pid in open(f"/proc/self/task/{{task}}/children").read().split()}}

        if (worker := os.fork()) == 0:
            devhal.ones(4).share_memory()
            os._exit(5)
        os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
        while children() != {{worker}}:
            time.sleep(0.05)
        print(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]))
        """
    )
    assert printed == "5"


def test_a_forked_child_frees_what_the_parents_queued_functions_held():
    printed = run_python(
        f"""
        {FORKS}
        import threading
        stream, gate = devhal.Stream(), threading.Event()
        stream.launch(gate.wait)
        x, y = devhal.empty(1024), devhal.empty(1024)
        stream.launch(np.copyto, writes=[x, devhal.empty(1024)])
        stream.launch(lambda kept=y: None)
        del x, y
        if os.fork() == 0:
            print(devhal.memory_allocated())
            os._exit(0)
        os.wait()
        print(devhal.memory_allocated())
        gate.set()
        """
    )
    assert printed.split() == ["0", "12288"]


def test_an_import_is_released_when_its_work_ends_though_no_thread_can_start():
    run_python(
        """
        import os, resource, threading, weakref
        stream, gate, released = devhal.Stream(), threading.Event(), threading.Event()
        array, total = np.ones(4, np.float32), devhal.empty(4)
        weakref.finalize(array, released.set)
        stream.launch(gate.wait)
        x = devhal.from_dlpack(array)
        with stream:
            total.copy_(x)
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + (4 << 20), -1))
        del x, array
        assert not released.is_set()
        gate.set()
        assert released.wait(30)
        """
    )


def test_the_records_of_freed_blocks_go_with_the_cache():
    printed = run_python(
        """
        import os
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before = resident()
        for _ in range(2):
            kept = [devhal.empty(1) for _ in range(300_000)]
            last = kept[123_456].copy_(7)
            del kept
            devhal.empty_cache()
            assert float(last[0]) == 7
        print((resident() - before) >> 20)
        """
    )
    assert int(printed) < 60  # The records take 90 MiB. A table of the bindings stays.
