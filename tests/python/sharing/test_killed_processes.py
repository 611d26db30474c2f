"""Host memory between processes that are killed."""

import os
import pickle
import random
import signal
import time

import numpy as np
import pytest

import devhal
from processes import (
    SCALE,
    MiB,
    eventually,
    forking,
    handle_of,
    in_own_process,
    join,
    keepers,
    kill,
    resident_bytes,
    start,
)
from support import assert_holds

pytestmark = pytest.mark.host

SHARED = devhal.cpu_shared()


def send_and_wait(pipe, *sizes):
    for size in sizes:
        pipe.send(devhal.full(size, 7, devhal.uint8, device=SHARED))
    pipe.recv()


@in_own_process
def test_a_killed_senders_handles_expire_and_those_of_one_that_exited_do_not():
    exited, first = start(send_and_wait, 100)
    first.send("exit")
    join(exited)
    killed, second = start(send_and_wait, 100, 64 * MiB)
    prompt, late = second.recv_bytes(), second.recv_bytes()
    kill(killed)
    kept = pickle.loads(prompt)
    eventually(lambda: resident_bytes() < 4 * MiB, 10)
    with pytest.raises(ValueError, match="has expired after its sender ended"):
        pickle.loads(late)
    assert_holds(kept, [7] * 100)
    assert_holds(first.recv(), [7] * 100)


def hold(pipe, *inherited):
    received = pipe.recv()
    pipe.send(received.shape)
    pipe.recv()


@in_own_process
def test_what_a_killed_receiver_held_or_inherited_returns():
    child, pipe = start(hold, devhal.empty(MiB, device=SHARED))
    pipe.send(devhal.empty(MiB, device=SHARED))
    pipe.recv()
    assert devhal.memory_allocated(device=SHARED) == 8 * MiB
    kill(child)
    assert devhal.memory_allocated(device=SHARED) == 0


def take_and_wait(pipe):
    pipe.recv_bytes()
    pipe.send("read, and not unpickled")
    pipe.recv()


@in_own_process
def test_handles_that_nobody_receives_expire_once_their_sender_lets_go():
    os.environ["DEVHAL_HANDLE_LIFETIME"] = "1"
    child, pipe = start(take_and_wait)
    held = devhal.full(512, 7, devhal.uint8, device=SHARED)
    waiting = handle_of(held)
    pipe.send(devhal.empty(MiB, device=SHARED))
    pipe.recv()
    kill(child)
    forking.SimpleQueue().put(devhal.empty(MiB, device=SHARED))
    sent = time.monotonic()
    late = handle_of(devhal.empty(MiB, device=SHARED))
    eventually(lambda: devhal.memory_allocated(device=SHARED) == 512, 20)
    assert time.monotonic() - sent >= 1
    successors = [devhal.ones(MiB, device=SHARED) for _ in range(3)]
    with pytest.raises(ValueError, match="longer than its sender's DEVHAL_HANDLE_LIFETIME"):
        pickle.loads(late)
    del held, successors
    assert_holds(pickle.loads(waiting), [7] * 512)


@in_own_process
def test_a_wrong_lifetime_is_named_and_can_be_put_right():
    for wrong in ("0", "-1", "1h", "1.5", "9" * 10):
        os.environ["DEVHAL_HANDLE_LIFETIME"] = wrong
        with pytest.raises(ValueError, match="LIFETIME is wrong: .* is not a count of seconds"):
            devhal.empty(1, device=SHARED)
    del os.environ["DEVHAL_HANDLE_LIFETIME"]
    assert_holds(devhal.ones(1, device=SHARED), [1])


def kill_keepers():
    for keeper in keepers():
        os.kill(keeper, signal.SIGKILL)
        os.waitpid(keeper, 0)


@in_own_process
def test_a_killed_keeper_is_replaced_for_the_handles_in_flight():
    child, pipe = start(send_and_wait, 100)
    handle = pipe.recv_bytes()
    kill_keepers()
    assert_holds(pickle.loads(handle), [7] * 100)
    kill(child)


def read(pipe):
    pipe.send(pipe.recv().asnumpy())


@in_own_process
def test_a_survivor_takes_over_from_an_owner_and_its_keeper():
    reader, to_reader = start(read)
    child, pipe = start(send_and_wait, 100, 64 * MiB)
    kept, dropped = pipe.recv(), pipe.recv()
    kill(child)
    kill_keepers()
    del dropped
    to_reader.send(kept)
    np.testing.assert_array_equal(to_reader.recv(), [7] * 100)
    join(reader)
    eventually(lambda: resident_bytes() < 4 * MiB, 10)
    del kept
    eventually(lambda: resident_bytes() == 0 and not keepers(), 10)


def churn(pipe, seed):
    """Sends tensors that hold their own size, new ones and those that it is sent."""
    rng, held = random.Random(seed), []
    while True:
        size = rng.choice([1, 100, 5000, 300_000])
        held = [*held[-5:], devhal.full(size, size, devhal.int32, device=SHARED)]
        while pipe.poll():
            held.append(pipe.recv())
        pipe.send(rng.choice(held))


def outlive_senders(pipe):
    forking.current_process().daemon = False
    rng, held = random.Random(1), []
    for seed in range(20 * SCALE):
        child, line = start(churn, seed)
        for _ in range(rng.randrange(60)):
            held = [*held[-20:], line.recv()]
            if rng.random() < 0.3:
                line.send(held[-1])
        time.sleep(rng.random() / 200)
        kill(child)
        for tensor in held:
            assert_holds(tensor, np.full(tensor.size, tensor.size))
    pipe.send("all were whole")
    pipe.recv()


def loader(pipe, seed):
    os.setpgid(0, 0)
    pipe.send("started")
    forking.current_process().daemon = False
    pipes = [start(churn, seed + worker)[1] for worker in range(2)]
    while True:
        pipes[0].send(pipes[1].recv())
        pipes[0].recv()


@in_own_process
def test_kills_at_random_moments_spoil_nothing_and_leave_nothing():
    survivor, pipe = start(outlive_senders)
    pipe.recv()
    kill(survivor)
    rng = random.Random(2)
    for seed in range(20 * SCALE):
        program, pipe = start(loader, seed)
        pipe.recv()
        time.sleep(rng.random() / 20)
        os.killpg(program.pid, signal.SIGKILL)
        program.join()
    assert keepers(), "some had handles in flight"
    eventually(lambda: not keepers(), 10)
