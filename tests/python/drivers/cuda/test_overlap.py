"""Copies overlap the work on the other buffer, with no event or wait from the user."""

import contextlib
import ctypes
import time

import pytest

import devhal
from cuda_support import MiB, libcuda, own_context, standin
from support import PATIENCE, assert_holds

STEPS = 6


@pytest.fixture
def streams():
    return devhal.Stream(name="copy"), devhal.Stream(name="compute")


def await_unseen(native):
    """Waits for a stream in a way that devhal does not learn of."""
    deadline = time.monotonic() + PATIENCE / 10
    with own_context():
        while libcuda.cuStreamQuery(ctypes.c_void_p(native)) != 0:
            assert time.monotonic() < deadline, "the copy waits for the step on the other buffer"


@pytest.mark.parametrize("ops_in_a_step", [1, 3])
@pytest.mark.parametrize("copies_are", ["pending", "complete", "waited for"])
def test_every_upload_overlaps_the_step_on_the_other_buffer(streams, copies_are, ops_in_a_step):
    copy, compute = streams
    copying, computing = copy.native_handle, compute.native_handle
    batches = [devhal.full(8, i, devhal.float32, device="cpu_pinned") for i in range(STEPS + 1)]
    buffers, total = [devhal.zeros(8), devhal.zeros(8)], devhal.zeros(8)
    total += buffers[0]
    for device in ("cpu", "gpu"):
        devhal.synchronize(device=device)
    with copy:
        buffers[0].copy_(batches[0])

    for i in range(STEPS):
        if copies_are == "waited for":
            compute.wait_stream(copy)
        with compute, contextlib.ExitStack() as gate:
            for op in range(ops_in_a_step):
                if op == ops_in_a_step - 1:  # The step's last op is held on the GPU.
                    gate.enter_context(standin.gate(computing))
                total += buffers[i % 2]
            with copy:
                buffers[(i + 1) % 2].copy_(batches[i + 1])
            await_unseen(copying)
            if copies_are == "complete":
                copy.synchronize()
    assert_holds(total, [ops_in_a_step * sum(range(STEPS))] * 8)


def test_every_download_overlaps_the_next_long_step(streams):
    copy, compute = streams
    x = devhal.ones(2 * MiB, devhal.uint8)
    host = devhal.empty(8, devhal.uint8, device="cpu_pinned")
    native = compute.native_handle
    with compute:
        (x + x).asnumpy()
        result = x + x
    for _ in range(3):
        with standin.gate(native):
            with compute:
                last, result = result, x + x
            with copy:
                host.copy_(last[:8])
            copy.synchronize(timeout=PATIENCE / 5)
    assert_holds(host, [2] * 8)
