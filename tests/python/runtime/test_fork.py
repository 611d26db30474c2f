import contextlib
import fcntl
import mmap
import os
import pickle
import resource
import struct
import threading
from pathlib import Path

import numpy as np
import pytest

import devhal
from processes import SCALE, eventually, handle_of, in_own_process, join, start
from support import PATIENCE, Gate, assert_holds, fail, run_python

pytestmark = pytest.mark.host


def multiply(pipe=None):
    devhal.synchronize(timeout=PATIENCE)
    square = devhal.ones((400, 400))
    assert_holds(square @ square, np.full((400, 400), 400))


def multiply_on_threads(pipe=None):
    multiply()
    tasks = Path("/proc/self/task")
    eventually(lambda: "devhal-compute\n" in map(Path.read_text, tasks.glob("*/comm")))


@in_own_process
def test_the_compute_threads_work_on_both_sides():
    devhal.configure(threads=2)
    multiply_on_threads()
    child, _ = start(multiply_on_threads)
    multiply()
    join(child)


def inspect_rows(pipe, stream, rows):
    assert stream.query()
    assert_holds(rows[0], [1, 1])
    for read in (rows[1].asnumpy, (rows + 1).asnumpy):
        with pytest.raises(devhal.DeviceError, match="still being written when this process was"):
            read()
    with stream:
        rows[1] = 5
        stream.launch(lambda view: view.fill(6), writes=rows[2])
    assert_holds(rows, [[1, 1], [5, 5], [6, 6]])


@pytest.mark.parametrize("device", ["cpu", "cpu_shared"])
@in_own_process
def test_only_the_bytes_with_a_pending_write_raise_in_the_child(device):
    rows, stream = devhal.Tensor(np.ones((3, 2)), device=device), devhal.Stream()
    with Gate(stream, reads=rows[0], writes=rows[1]) as gate:
        gate.reached.wait()
        join(start(inspect_rows, stream, rows)[0])


def test_the_parents_work_and_errors_are_not_the_childs():
    program = """
        import os, sys, threading, warnings
        warnings.simplefilter("ignore")
        stream, reached, opened = devhal.Stream(), threading.Event(), threading.Event()
        stream.launch(lambda: 1 / 0)
        stream.launch(lambda: (reached.set(), opened.wait()))
        stream.launch(lambda: print("ran"))
        reached.wait()
        if os.fork() == 0:
            stream.synchronize()
            sys.exit()
        assert os.wait()[1] == 0
        opened.set()
        try: stream.synchronize()
        except devhal.DeviceError: print("raised")
    """
    assert run_python(program).split() == ["ran", "raised"]


def allocate_and_read(pipe, inherited):
    pipe.recv()
    own = devhal.full(100, 3, device="cpu_shared")
    pipe.send([inherited.asnumpy(), own])


@in_own_process
def test_parent_and_child_do_not_reuse_each_others_shared_memory():
    child, pipe = start(allocate_and_read, devhal.full(100, 1, device="cpu_shared"))
    later = [devhal.full(100, 2, device="cpu_shared") for _ in range(4)]
    pipe.send("go")
    inherited, own = pipe.recv()
    join(child)
    assert [inherited[0], float(own[0]), *(float(t[0]) for t in later)] == [1, 3, 2, 2, 2, 2]


def receive_two_rows(pipe, rows):
    stream = devhal.Stream()
    stream.launch(fail, writes=rows[1])
    with pytest.raises(devhal.DeviceError, match="boom"):
        stream.synchronize()
    pipe.recv()
    assert_holds(rows[0], [2, 2])
    for row, cause in [(1, "boom"), (2, "still being written")]:
        with pytest.raises(devhal.DeviceError, match=cause):
            rows[row].asnumpy()


@in_own_process
def test_receiving_bytes_ends_what_a_fork_did_to_them_and_no_other_failure():
    rows, stream = devhal.ones((3, 2)).share_memory(), devhal.Stream()
    with Gate(stream), stream:
        rows += 1
        child, pipe = start(receive_two_rows, rows)
    pipe.send(rows[:2])
    join(child)


def close_all_but(pipe):
    os.closerange(3, pipe.fileno())
    os.closerange(pipe.fileno() + 1, 1024)


def read_after_closing(pipe, inherited):
    close_all_but(pipe)
    pipe.send("closed")
    pipe.recv()
    pipe.send(inherited.asnumpy())


@in_own_process
def test_a_child_that_closes_its_descriptors_keeps_its_shared_tensors():
    child, pipe = start(read_after_closing, devhal.ones(100).share_memory())
    pipe.recv()
    devhal.empty_cache(device="cpu_shared")
    later = [devhal.full(100, 7).share_memory() for _ in range(8)]
    pipe.send(len(later))
    np.testing.assert_array_equal(pipe.recv(), np.ones(100))
    child.join()


def reuse_descriptor_numbers(pipe, inherited):
    close_all_but(pipe)
    files = [os.open(os.devnull, os.O_RDWR) for _ in range(32)]
    inherited.clear()
    with open("/proc/self/maps") as maps:
        eventually(lambda: maps.seek(0) == 0 and "devhal-shared" not in maps.read())
    pipe.recv()
    devhal.empty_cache(device="cpu_shared")  # Waits for the sweep that unmapped it.
    pipe.send([os.write(file, b"x") for file in files])


@in_own_process
def test_files_that_take_the_numbers_of_closed_descriptors_are_left_alone():
    child, pipe = start(reuse_descriptor_numbers, [devhal.ones(4).share_memory()])
    pipe.send("go")
    assert pipe.recv() == [1] * 32
    child.join()


@in_own_process
def test_an_owner_that_closes_its_descriptors_is_told_and_keeps_its_tensors():
    shared = devhal.ones(4).share_memory()
    os.closerange(3, 1024)
    with pytest.raises(devhal.DeviceError, match="this process has closed descriptor"):
        devhal.empty(1 << 24, device="cpu_shared")
    assert_holds(pickle.loads(handle_of(shared)), [1] * 4)


@in_own_process
def test_children_forked_with_no_descriptor_to_spare_can_send_what_they_inherit():
    shared = devhal.ones(4).share_memory()
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    for _ in range(3):
        with contextlib.suppress(OSError):
            while True:
                os.dup(2)
        if os.fork() == 0:
            os._exit(int(pickle.loads(handle_of(shared)).asnumpy().sum()))
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 4


def take_every_row():
    """Locks the bytes of the ledger that stand for its members, as 1,023 processes would."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    ledger = os.open(next(k for k in links if "devhal-shared" in os.readlink(k)), os.O_RDWR)
    fcntl.fcntl(ledger, fcntl.F_OFD_SETLK, struct.pack("hhqqi", fcntl.F_WRLCK, 0, 1, 1023, 0))


def use_up_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 1024))
    if os.fork() == 0:  # This one takes the reserve.
        os._exit(0)
    os.wait()


OBSTACLES = {
    "rows": take_every_row,
    "closed": lambda: os.closerange(3, 1024),
    "exhausted": use_up_descriptors,
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
@in_own_process
def test_a_child_without_a_row_shares_the_right_bytes_until_its_own_children_end(obstacle):
    rows, stream = devhal.ones((3, 128)).share_memory(), devhal.Stream()
    view = np.from_dlpack(rows[0])
    stage = np.frombuffer(mmap.mmap(-1, 1), np.uint8)
    OBSTACLES[obstacle]()
    with Gate(stream, writes=rows[2]):
        if os.fork() == 0:
            if os.fork() == 0:
                eventually(lambda: stage[0] == 1)
                assert view.tolist() == [2] * 128
                assert rows[1].asnumpy().tolist() == [1] * 128
                with pytest.raises(devhal.DeviceError, match="still being written"):
                    rows[2].asnumpy()
                with pytest.raises(devhal.DeviceError, match="send it from the parent"):
                    handle_of(rows[0])
            os._exit(0)
    assert os.wait()[1] == 0
    view += 1
    stream.synchronize()
    del rows, view
    assert devhal.memory_allocated(device="cpu_shared") == 1536
    later = [devhal.full((3, 128), 7).share_memory() for _ in range(8)]
    stage[0] = 1
    assert os.wait()[1] == 0
    del later
    assert devhal.memory_allocated(device="cpu_shared") == 0


def fork_without_a_row(pipe):
    view = np.from_dlpack(pipe.recv())
    close_all_but(pipe)
    if os.fork() == 0:
        pipe.recv()
        pipe.send(view.tolist())
    os._exit(0)


@in_own_process
def test_a_child_without_a_row_keeps_its_bytes_after_its_parent_has_ended():
    child, pipe = start(fork_without_a_row)
    pipe.send(devhal.ones(100).share_memory())
    child.join()
    assert devhal.memory_allocated(device="cpu_shared") == 512
    pipe.send([devhal.full(100, 7).share_memory().size for _ in range(8)])
    assert pipe.recv() == [1] * 100
    eventually(lambda: devhal.memory_allocated(device="cpu_shared") == 0)


@in_own_process
def test_a_launched_function_may_fork():
    def fork_and_return():
        if (pid := os.fork()) == 0:
            return multiply()
        assert os.waitpid(pid, 0)[1] == 0

    stream = devhal.Stream()
    stream.launch(fork_and_return)
    stream.synchronize()


@in_own_process
def test_forks_under_pythons_own_load_give_working_children():
    stop = threading.Event()

    def load():
        stream = devhal.Stream()
        with stream:
            while not stop.is_set():
                tensor = devhal.ones(50_000).share_memory()
                stream.launch(np.sum, reads=tensor * 2)

    threads = [threading.Thread(target=load, daemon=True) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(30 * SCALE):
        join(start(multiply)[0])
    stop.set()
    for thread in threads:
        thread.join()
