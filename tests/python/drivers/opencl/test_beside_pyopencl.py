"""Native handles and DLPack, with PyOpenCL as the other library."""

import time

import numpy as np
import pyopencl as cl
import pytest

import devhal
from opencl_support import NativeGate, capsule_of, contents_of, queue_of
from support import PATIENCE, Gate, assert_holds


@pytest.fixture
def context():
    return queue_of(devhal.Stream()).context


def counting(context, size=64, flags=cl.mem_flags.READ_WRITE):
    values = np.arange(size, dtype=np.int32)
    return cl.Buffer(context, flags | cl.mem_flags.COPY_HOST_PTR, hostbuf=values)


def fill(queue, tensor, value):
    handle, offset = tensor.native_memory()
    buffer = cl.Buffer.from_int_ptr(handle)
    cl.enqueue_fill_buffer(queue, buffer, np.int32(value), offset, tensor.nbytes)


def test_memory_is_a_buffer_and_an_offset_and_has_no_address():
    x = devhal.zeros(10, devhal.int32)
    handle, offset = x.native_memory()
    assert x[3:].native_memory() == (handle, offset + 12)
    assert x[:0].native_memory() == (0, 0)
    with pytest.raises(ValueError, match="opencl:0 has no address"):
        x.data_ptr()
    on_cpu = x.to("cpu")[3:]
    assert on_cpu.native_memory() == (on_cpu.data_ptr(), 0)


def test_native_work_under_access_is_ordered_like_an_op():
    x, stream = devhal.ones(4, devhal.int32) + 0, devhal.Stream()
    devhal.synchronize()  # So that no compilation is what the wait below runs into.
    with stream.access(writes=[x[1:]]) as handle:
        queue = cl.CommandQueue.from_int_ptr(handle)
        gate = NativeGate(queue)
        fill(queue, x[1:], 5)
    with gate:
        y = x + 1
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(y, [2, 6, 6, 6])


def test_a_stream_that_has_had_native_work_is_seen_to_finish_at_the_first_query():
    x, stream = devhal.ones(4), devhal.Stream()
    x += 1  # Compiles it.
    devhal.synchronize()
    with stream.access() as handle:
        queue = cl.CommandQueue.from_int_ptr(handle)
    with stream:
        x += 1
    queue.finish()
    assert stream.query()


def test_a_query_and_a_wait_see_native_work():
    stream = devhal.Stream()
    queue = queue_of(stream)
    assert stream.query()
    with NativeGate(queue), pytest.raises(TimeoutError):
        stream.synchronize(timeout=0.02)
    stream.synchronize(timeout=PATIENCE)
    with NativeGate(queue):
        assert not stream.query()
    stream.synchronize(timeout=PATIENCE)
    assert stream.query()


@pytest.mark.parametrize("properties", [0, cl.command_queue_properties.PROFILING_ENABLE])
def test_a_borrowed_queue_runs_ops_takes_times_and_outlives_its_owner(context, properties):
    queue = cl.CommandQueue(context, properties=properties)
    stream = devhal.Stream.from_native(queue.int_ptr)
    start, end = devhal.Event(enable_timing=True), devhal.Event(enable_timing=True)
    x = devhal.zeros(4, devhal.int32)
    devhal.synchronize()
    start.record(stream)
    start.synchronize()
    with NativeGate(queue), stream:
        fill(queue, x, 5)
        del queue
        y = x + 1
        end.record()
        with pytest.raises(TimeoutError):
            end.synchronize(timeout=0.02)
    end.synchronize(timeout=PATIENCE)
    assert start.elapsed_time(end) >= 19
    assert_holds(y, [6] * 4)


def test_one_queue_is_one_stream(context):
    queue, own = cl.CommandQueue(context), devhal.Stream()
    assert devhal.Stream.from_native(queue.int_ptr) == devhal.Stream.from_native(queue.int_ptr)
    assert devhal.Stream.from_native(own.native_handle) == own


def test_what_is_not_an_in_order_queue_of_the_device_is_refused(context):
    foreign = cl.CommandQueue(cl.Context(context.devices))
    other, text, buffer = devhal.Stream(device="opencl:1"), np.zeros(99), counting(context)
    for handle in (0, 8, text.ctypes.data, buffer.int_ptr, foreign.int_ptr, other.native_handle):
        with pytest.raises(ValueError, match="not a command queue of the context of opencl:0"):
            devhal.Stream.from_native(handle)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue = cl.CommandQueue(context, properties=unordered)
    with pytest.raises(ValueError, match="out-of-order"):
        devhal.Stream.from_native(queue.int_ptr)


def test_an_export_is_a_buffer_and_an_offset_and_comes_back_as_a_view():
    x = devhal.Tensor(np.arange(6, dtype=np.int32), device="opencl:1")
    assert_holds(x + 0, range(6))  # Compiles it.
    assert x.__dlpack_device__() == (4, 1)
    capsule = x[2:].__dlpack__()
    exported = contents_of(capsule)
    assert (exported.data, exported.byte_offset) == x[2:].native_memory()
    back, stream = devhal.from_dlpack(capsule), devhal.Stream(device="opencl:1")
    with Gate(stream), stream:
        back += 10
        with devhal.Stream(device="opencl:1"):
            y = x + 0
            with pytest.raises(TimeoutError):
                devhal.current_stream(device="opencl:1").synchronize(timeout=0.02)
    assert_holds(y, [0, 1, 12, 13, 14, 15])
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 12, 13, 14, 15]


def test_an_export_without_a_queue_is_complete():
    x, stream = devhal.ones(1 << 22), devhal.Stream()
    with stream:
        for _ in range(20):
            x += 1
    done = stream.record_event()
    x.__dlpack__()
    assert done.query()


def test_the_consumers_queue_waits_and_its_release_counts_as_a_write(context):
    x, producer = devhal.ones(4, devhal.int32), devhal.Stream()
    x += 0  # Compiles it.
    devhal.synchronize()
    queue = cl.CommandQueue(context)
    with NativeGate(queue_of(producer)), producer:
        x += 1
        capsule = x.__dlpack__(stream=queue.int_ptr)
        fill(queue, x[2:], 7)
        gate = NativeGate(queue)
        del queue, capsule
    with gate:
        y = x + 0
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(y, [2, 2, 7, 7])


def test_imports_of_one_buffer_are_ordered_even_through_a_sub_buffer(context):
    buffer, stream = counting(context), devhal.Stream()
    whole = devhal.from_dlpack(capsule_of(buffer, [64]), copy=False)
    part = devhal.from_dlpack(capsule_of(buffer.get_sub_region(128, 64), [2], 4), copy=False)
    assert_holds(whole[:1] + 0, [0])  # Compiles it.
    with Gate(stream):
        with stream:
            part += 100
        y = whole[32:36] + 0
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    assert_holds(y, [32, 133, 134, 35])


def test_imports_of_different_buffers_do_not_overlap_though_their_handles_are_close(context):
    size, stream = 1 << 20, devhal.Stream()
    for _ in range(2):  # The second round reuses the first one's records.
        a, b = (devhal.from_dlpack(capsule_of(counting(context, size), [size])) for _ in "ab")
        with Gate(stream):
            with stream:
                a += 1
            b += 2
            devhal.current_stream().synchronize(timeout=PATIENCE / 4)
        assert_holds(a[:2], [1, 2])
        b.copy_(a)
        assert_holds(b[:2], [1, 2])
        devhal.synchronize()
        del a, b


@pytest.mark.parametrize(("offset", "strides"), [(8, [1, 5]), (200, [-9, 2]), (2, [3, 1])])
def test_a_strided_or_misaligned_import_is_copied(context, offset, strides):
    tensor = devhal.from_dlpack(capsule_of(counting(context), [2, 3], offset, strides))
    source = np.arange(64, dtype=np.int32)
    assert_holds(tensor, np.ndarray((2, 3), np.int32, source, offset, [4 * s for s in strides]))


def test_no_sub_buffer_keeps_a_released_segment_or_a_dropped_import_alive(context):
    devhal.empty_cache()  # So that the tensor gets a segment of its own.
    imported, own = counting(context), devhal.ones(20 << 20, devhal.uint8)
    segment = cl.Buffer.from_int_ptr(own.native_memory()[0])
    assert_holds(devhal.from_dlpack(capsule_of(imported, [64]), copy=False) + own[0], range(1, 65))
    del own
    devhal.synchronize()
    devhal.empty_cache()
    deadline = time.monotonic() + PATIENCE / 4  # A driver lets go a moment after the last command.
    while (imported.reference_count, segment.reference_count) != (1, 1):
        assert time.monotonic() < deadline


def test_memory_that_the_device_cannot_use_is_refused(context):
    text, queue = np.zeros(99), cl.CommandQueue(context)
    for capsule, words in [
        (capsule_of(text.ctypes.data, [2]), "not a buffer of the context of opencl:0"),
        (capsule_of(queue, [2]), "not a buffer"),
        (capsule_of(counting(cl.Context(context.devices)), [2]), "not a buffer"),
        (capsule_of(counting(context), [64], 4), "256 bytes at offset 4 are not within"),
        (capsule_of(counting(context), [2], 0, [-1]), "at offset -4 are not within"),
        (capsule_of(counting(context, flags=cl.mem_flags.READ_ONLY), [2]), "flags restrict"),
    ]:
        with pytest.raises(BufferError, match=words):
            devhal.from_dlpack(capsule)


def test_an_export_with_no_stream_is_a_wait_to_the_race_checker():
    x = devhal.ones(8)
    devhal.configure(hazards="check")
    try:
        with devhal.Stream():
            x += x
            x.__dlpack__()
        assert (x + x).asnumpy().tolist() == [4] * 8
    finally:
        devhal.configure(hazards=None)
