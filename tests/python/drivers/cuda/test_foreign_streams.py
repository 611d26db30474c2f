"""Memory that another library's stream still uses, on a real GPU or on the stand-in."""

import contextlib
import ctypes
import re
from pathlib import Path

import pytest

import devhal
from cuda_support import cu, held, on_standin, own_context, result_of, standin, work_calls
from support import PATIENCE, Gate, assert_holds

SIZE = 4096
GPU, PINNED = 2, 3
api = ctypes.CDLL(re.search("/.*/libdevhal[.]so", Path("/proc/self/maps").read_text()).group())


@pytest.fixture(autouse=True)
def warm():
    """Loading a kernel or growing a pool may wait for the whole GPU, and so for a held stream."""
    x = devhal.full(SIZE, 1, devhal.uint8)
    (x + x).to("cpu_pinned").asnumpy()
    x.asnumpy()
    devhal.synchronize()
    with own_context():
        yield


def new_native():
    return result_of("cuStreamCreateWithPriority", 1, 0)


def made(function, *arguments):
    result = ctypes.c_void_p()
    assert function(*arguments, ctypes.byref(result)) == 0
    return result


def pending(device="gpu"):
    return devhal.memory_stats(device=device)["total_eager_free_memory"]


def lend_buffer(native, kind=GPU):
    """Gives memory to a native stream. Returns its address, and what frees it."""
    stream = made(api.devhal_stream_from_native, GPU, 0, ctypes.c_void_p(native))
    buffer = made(api.devhal_buffer_create, stream, kind, 0, ctypes.c_size_t(SIZE))
    address, size = ctypes.c_void_p(), ctypes.c_size_t()
    api.devhal_buffer_data(buffer, ctypes.byref(address), ctypes.byref(size))
    api.devhal_stream_free(stream)
    return address.value, lambda: api.devhal_buffer_free(buffer)


def lend_export(native):
    tensor = devhal.empty(SIZE, devhal.uint8)
    return tensor.data_ptr(), [tensor.__dlpack__(stream=native)].clear


@pytest.mark.parametrize("lend", [lend_buffer, lend_export])
@pytest.mark.parametrize(
    "state", ["alive", "wrapped", "current", "destroyed", "wrapped, destroyed"]
)
def test_memory_is_not_reused_under_the_owners_work(lend, state):
    native = new_native()
    wrapper = None if state in ("alive", "destroyed") else devhal.Stream.from_native(native)
    address, free = lend(native)
    with held(native):
        cu("cuMemsetD8Async", address, 7, SIZE, native)
        if "destroyed" in state:
            cu("cuStreamDestroy_v2", native)
        with wrapper if state == "current" else contextlib.nullcontext():
            free()
        assert pending() == SIZE
        fresh = devhal.full(SIZE, 1, devhal.uint8)
        devhal.current_stream().synchronize(timeout=PATIENCE)
    devhal.synchronize()
    assert pending() == 0
    assert_holds(fresh, [1] * SIZE)
    if "destroyed" not in state:
        cu("cuStreamDestroy_v2", native)


def test_pinned_memory_is_kept_for_a_borrowed_stream_too():
    native = new_native()
    _, free = lend_buffer(native, PINNED)
    with held(native):
        cu("cuStreamDestroy_v2", native)
        free()
        assert pending("cpu_pinned") == SIZE
    devhal.synchronize()
    assert pending("cpu_pinned") == 0


def test_a_buffer_outlasts_native_work_on_our_own_stream_that_was_dropped():
    stream = made(api.devhal_stream_create, GPU, 0, 0, None)
    native = made(api.devhal_stream_native, stream).value
    buffer = made(api.devhal_buffer_create, stream, GPU, 0, ctypes.c_size_t(SIZE))
    devhal.synchronize()
    with held(native):
        api.devhal_stream_free(stream)
        api.devhal_buffer_free(buffer)
        assert pending() == SIZE
    devhal.synchronize()
    assert pending() == 0


def test_an_op_follows_what_a_consumer_queued_on_a_stream_that_is_gone():
    tensor, native = devhal.full(SIZE, 1, devhal.uint8), new_native()
    export = tensor.__dlpack__(stream=native)
    with held(native):
        cu("cuMemsetD8Async", tensor.data_ptr(), 7, SIZE, native)
        cu("cuStreamDestroy_v2", native)
        del export
        doubled = tensor + tensor
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(doubled, [14] * SIZE)


def test_each_native_stream_has_one_stream():
    native, own = new_native(), devhal.Stream()
    first, second = devhal.Stream.from_native(native), devhal.Stream.from_native(native)
    assert first == second
    assert devhal.Stream.from_native(own.native_handle) == own
    assert devhal.Stream.from_native(0) == devhal.Stream.from_native(1) != first
    with Gate(first):
        assert not second.query()
    second.synchronize()
    cu("cuStreamDestroy_v2", native)


@on_standin
def test_a_new_stream_with_an_old_handle_does_not_vouch_for_the_old_ones_work():
    standin.set("REUSE_HANDLE", 1)
    old = new_native()
    _, free = lend_export(old)
    with held(old):
        cu("cuStreamDestroy_v2", old)
        free()
        new = new_native()
        standin.set("REUSE_HANDLE", 0)
        assert new == old
        devhal.Stream.from_native(new).synchronize(timeout=PATIENCE)
        assert pending() == SIZE
    cu("cuStreamDestroy_v2", new)


@on_standin
def test_exporting_to_one_stream_again_and_again_never_drains_the_gpu():
    tensor, native = devhal.zeros(SIZE, devhal.uint8), new_native()
    standin.reset_calls()
    with held(native):
        for _ in range(50):
            tensor.__dlpack__(stream=native)
            lend_export(native)[1]()
    tensor.__dlpack__(stream=native)
    cu("cuStreamSynchronize", native)
    assert pending() == 0
    devhal.Stream.from_native(native).synchronize()
    assert_holds(tensor + tensor, [0] * SIZE)
    assert "cuCtxSynchronize" not in work_calls()
    cu("cuStreamDestroy_v2", native)


@on_standin
def test_streams_that_come_and_go_under_exports_leave_a_bounded_amount_behind():
    for _ in range(1000):
        native = new_native()
        free = lend_export(native)[1]
        cu("cuStreamDestroy_v2", native)
        free()
    assert pending() < 500 * SIZE


@on_standin
def test_letting_go_of_an_export_does_not_ruin_a_capture_and_a_wait_inside_one_raises():
    native, captured, graph = new_native(), new_native(), (ctypes.c_void_p * 1)()
    frees = [lend_export(native)[1], lend_export(captured)[1]]
    cu("cuStreamBeginCapture_v2", captured, 0)
    for free in frees:
        free()
    assert pending() == 2 * SIZE
    assert_holds(devhal.full(SIZE, 1, devhal.uint8), [1] * SIZE)
    devhal.empty_cache()
    cu("cuStreamEndCapture", captured, graph)

    cu("cuStreamBeginCapture_v2", captured, 0)
    with pytest.raises(devhal.DeviceError, match="synchronize before the capture"):
        devhal.synchronize()
    assert standin.library.cuStreamEndCapture(ctypes.c_void_p(captured), graph) == 901
    devhal.synchronize()
    assert pending() == 0
    for handle in (native, captured):
        cu("cuStreamDestroy_v2", handle)


def test_a_trace_shows_a_wait_for_a_consumers_work(tmp_path):
    tensor, native = devhal.full(SIZE, 1, devhal.uint8), new_native()
    with devhal.trace(tmp_path / "trace.json"):
        tensor.__dlpack__(stream=native)
        cu("cuStreamDestroy_v2", native)
        assert_holds(tensor + tensor, [2] * SIZE)
    assert "test_foreign_streams.py" in (tmp_path / "trace.json").read_text()
