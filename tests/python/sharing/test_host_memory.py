"""Host memory between processes that behave."""

import multiprocessing
import os
import pickle
import resource
import socket
import struct
import threading

import numpy as np
import pytest

import devhal
from processes import (
    MiB,
    eventually,
    handle_of,
    in_own_process,
    join,
    keepers,
    resident_bytes,
    start,
)
from support import PATIENCE, Gate, assert_holds, run_python

pytestmark = pytest.mark.host

SHARED = devhal.cpu_shared()


def increment(tensor):
    tensor += 1
    return tensor


def relay(pipe, argument, inbox, outbox):
    for tensor in (argument, pipe.recv(), inbox.get()):
        outbox.put(increment(tensor))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@in_own_process
def test_arguments_pipes_queues_and_pools_pass_the_memory_itself(method):
    context = multiprocessing.get_context(method)
    rows = devhal.zeros((5, 3)).share_memory()
    inbox, outbox = context.Queue(), context.Queue()
    child, pipe = start(relay, rows[0], inbox, outbox, context=context)
    pipe.send(rows[1])
    inbox.put(rows[2])
    join(child)
    back = [outbox.get() for _ in range(3)]
    with context.Pool(1) as pool:
        back += pool.map(increment, [rows[3], rows[4]])
    assert [row.data_ptr() for row in back] == [row.data_ptr() for row in rows]
    assert_holds(rows, np.ones((5, 3)))


def test_sending_waits_for_a_pending_write_and_for_nothing_else():
    shared, stream, seen = devhal.zeros(4).share_memory(), devhal.Stream(), []

    def send():
        handle = handle_of(shared)
        seen.append(stream.query())
        pickle.loads(handle)

    sender = threading.Thread(target=send)
    with Gate(devhal.default_stream()):
        with Gate(stream), stream:
            shared += 1
            sender.start()
            sender.join(0.2)
            assert not seen
        sender.join(PATIENCE / 2)
        assert seen == [True]


def hold_until_told(pipe):
    received = pipe.recv()
    with Gate(devhal.current_stream()):
        received += 1
        del received
        pipe.send("dropped")
        pipe.recv()
    pipe.recv()


@in_own_process
def test_memory_returns_when_a_receivers_work_completes_with_no_further_call():
    child, pipe = start(hold_until_told)
    pipe.send(devhal.ones(8 * MiB, device=SHARED))
    pipe.recv()
    assert devhal.memory_allocated(device=SHARED) == 32 * MiB < resident_bytes()
    pipe.send("open the gate")
    eventually(lambda: resident_bytes() < MiB)
    eventually(lambda: devhal.memory_reserved(device=SHARED) == 0)  # It is counted just after.
    pipe.send("end")
    join(child)


def produce(pipe, count, size):
    for number in range(count):
        pipe.send(devhal.full(size, number, devhal.int32, device=SHARED))
    pipe.send(devhal.max_memory_reserved(device=SHARED))


@in_own_process
def test_fifty_thousand_live_tensors_need_few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))
    child, pipe = start(produce, 50_000, 16)
    live = [pipe.recv() for _ in range(50_000)]
    join(child)
    assert [int(tensor[15]) for tensor in live] == list(range(50_000))
    del live
    eventually(lambda: not keepers())


@in_own_process
def test_a_steady_stream_reuses_its_memory():
    child, pipe = start(produce, 20_000, 1024)
    for number in range(20_000):
        assert int(pipe.recv()[1023]) == number
    assert pipe.recv() <= 8 * MiB
    join(child)


@in_own_process
def test_too_little_memory_raises_at_the_allocation():
    with pytest.raises(devhal.OutOfMemoryError, match="cpu_shared:0 is out of memory"):
        devhal.empty(devhal.memory_info(device=SHARED)[1] - MiB, devhal.uint8, device=SHARED)
    before = set(os.listdir("/dev/shm"))
    tensor = devhal.empty(96 * MiB, devhal.uint8, device=SHARED)
    assert resident_bytes() > tensor.nbytes, "its pages exist before they are touched"
    assert not any("devhal" in name for name in set(os.listdir("/dev/shm")) - before)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MiB, MiB))
    with pytest.raises(devhal.OutOfMemoryError):
        devhal.empty(8 * MiB, device=SHARED)


@in_own_process
def test_a_handle_is_still_good_after_a_receiver_ran_out_of_descriptors():
    child, pipe = start(produce, 1, 4)
    handle = pipe.recv_bytes()
    join(child)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.dup(0))
    for spare in (0, 1):
        resource.setrlimit(resource.RLIMIT_NOFILE, (lowest_free + spare, limits[1]))
        with pytest.raises(devhal.DeviceError, match="raise ulimit -n"):
            pickle.loads(handle)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_holds(pickle.loads(handle), [0] * 4)


@in_own_process
def test_a_keeper_holds_nothing_of_its_starter_and_is_not_its_child():
    assert run_python("""
        import os
        devhal.empty(1, device="cpu_shared")
        try: os.waitpid(-1, os.WNOHANG)
        except ChildProcessError: print("no child")
    """)
    eventually(lambda: not keepers())
    for end in [*os.pipe(), *os.pipe()]:  # The keeper's own two replace 3 and 4.
        os.set_inheritable(end, True)
    devhal.empty(1, device=SHARED)
    [keeper] = keepers()
    held = {os.readlink(f"/proc/{keeper}/fd/{fd}")[:7] for fd in os.listdir(f"/proc/{keeper}/fd")}
    assert held == {"/dev/nu", "/memfd:", "socket:"}
    assert os.readlink(f"/proc/{keeper}/cwd") == "/"
    assert os.getsid(keeper) != os.getsid(0)


def share_without_standard_streams(pipe):
    os.closerange(0, 3)
    own = devhal.ones(4).share_memory()
    received = pipe.recv()
    pipe.send([own + received, [n for n in range(3) if os.path.exists(f"/proc/self/fd/{n}")]])


@in_own_process
def test_closed_standard_streams_stay_closed():
    child, pipe = start(share_without_standard_streams)
    pipe.send(devhal.ones(4).share_memory())
    total, taken = pipe.recv()
    assert taken == []
    assert_holds(total, [2] * 4)
    join(child)


def descriptors_from_keeper(handle):
    """Asks the handle's keeper for its file, without the library's own check of the user."""
    [name] = struct.unpack_from("i", handle, 8)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as call:
        call.connect(f"\0devhal-shared-{name}")
        try:
            call.send(bytes(16))
            return len(socket.recv_fds(call, 16, 1)[1])
        except ConnectionError:
            return 0


def receive_as_nobody(pipe):
    os.setuid(65534)
    handle = pipe.recv()
    with pytest.raises(ValueError, match="belongs to another user"):
        devhal._multiprocessing.receive(handle)
    assert descriptors_from_keeper(handle) == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
@in_own_process
def test_another_user_cannot_attach():
    child, pipe = start(receive_as_nobody)
    _, (handle,) = devhal._multiprocessing._reduce(devhal.ones(4, device=SHARED))
    pipe.send(handle)
    join(child)
    assert descriptors_from_keeper(handle) == 1
