"""Copies and waits between two OpenCL devices, and between them and the CPU."""

import contextlib
import itertools

import numpy as np
import pytest

import devhal
from opencl_support import NativeGate, queue_of
from support import PATIENCE, Gate, assert_holds

PLACES = ["opencl:0", "opencl:1", "cpu", "cpu_pinned"]


@pytest.mark.parametrize("size", [7, 2_500_001])
def test_bytes_reach_every_device_from_every_other(size):
    array = np.arange(size, dtype=np.int32)
    for source, target in itertools.permutations(PLACES, 2):
        copy = devhal.zeros(size + 2, devhal.int32, device=target)
        copy[2:-1] = (devhal.Tensor(array, device=source) + 1)[1:]
        assert_holds(copy, np.concatenate([[0, 0], array[1:] + 1, [0]]))


@pytest.mark.parametrize("target", PLACES)
def test_a_copy_waits_for_a_held_writer(target):
    x, y = devhal.ones(1000), devhal.zeros(1000, device=target)
    writer, reader = devhal.Stream(), devhal.Stream()
    with NativeGate(queue_of(writer)):
        with writer:
            x += 1
        with reader:
            y.copy_(x)
        x += 5
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(y, [2] * 1000)
    assert_holds(x, [7] * 1000)


@pytest.mark.parametrize("target", PLACES)
def test_a_write_waits_for_a_held_copy(target):
    x, y = devhal.zeros(1000), devhal.zeros(1000, device=target)
    x += 1  # Compiles it.
    devhal.synchronize()
    reader = devhal.Stream(device=target if target.startswith("opencl") else "opencl:0")
    with Gate(reader):
        with reader:
            y.copy_(x)
        x += 5
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(y, [1] * 1000)


@pytest.mark.parametrize("device", PLACES[:3])
def test_a_stream_of_any_device_waits_for_an_event_without_blocking_the_caller(device):
    held, waiter = devhal.Stream(), devhal.Stream(device=device)
    with NativeGate(queue_of(held)):
        waiter.wait_event(held.record_event())
        after = waiter.record_event()
        with pytest.raises(TimeoutError):
            after.synchronize(timeout=0.02)
    after.synchronize(timeout=PATIENCE)


def test_freed_memory_is_not_overwritten_while_another_device_copies_it():
    waiting = devhal.Stream(device="opencl:1")
    x = devhal.full(1000, 3.0)
    # A gate inside OpenCL would hold only the second half of the copy, after the source is read.
    with Gate(waiting), waiting:
        y = x.to("opencl:1")
        del x
        others = [devhal.full(1000, 9.0, device="opencl:0") for _ in range(4)]
        with contextlib.suppress(TimeoutError):  # One of them may have its memory, and wait.
            devhal.current_stream(device="opencl:0").synchronize(timeout=0.1)
    assert_holds(y, [3] * 1000)
    assert_holds(others[0], [9] * 1000)
