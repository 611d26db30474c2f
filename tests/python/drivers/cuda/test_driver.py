"""What is particular to CUDA, on a real GPU or on the stand-in."""

import ctypes

import numpy as np
import pytest

import devhal
from cuda_support import MiB, cu, held, own_context, result_of, run
from devhal import Tensor
from support import PATIENCE, assert_holds

GPUS = range(devhal.num_gpus())


@pytest.fixture(autouse=True)
def warm():
    """Loading a kernel or growing a pool may wait for the whole GPU, and so for a held stream."""
    pinned = devhal.empty(8 * MiB, devhal.uint8, device=devhal.cpu_pinned())
    small = devhal.empty(4, device=devhal.cpu_pinned())
    for device_id in GPUS:
        with devhal.gpu(device_id):
            x = devhal.full(4, 1, devhal.uint8)
            (x + x).asnumpy()
            pinned.to(devhal.gpu(device_id))
            devhal.synchronize()
    del small


@pytest.fixture
def foreign_stream():
    with own_context():
        handle = result_of("cuStreamCreateWithPriority", 1, 0)
    yield handle
    with own_context():
        cu("cuStreamDestroy_v2", handle)


def fill(tensor, value, handle):
    with own_context():
        cu("cuMemsetD8Async", tensor.data_ptr(), value, tensor.nbytes, handle)


def test_each_gpu_describes_itself():
    assert devhal.device_count("GPU") == len(GPUS) > 0
    for device_id in GPUS:
        free, total = devhal.gpu_memory_info(device_id)
        found = devhal.get_device_properties(device_id, "GPU")
        assert 0 < free <= total == found.total_memory
        assert (found.major, found.minor) == devhal.get_device_capability(device_id, "GPU")
        assert found.name == devhal.get_device_name(device_id, "GPU") != ""
        assert found.warp_size == 32
        assert found.multi_processor_count > 0
    assert {"sm_80", "sm_90"} <= set(devhal.get_arch_list("GPU").split())


def test_the_threads_context_is_left_as_it_was():
    def use_every_gpu():
        for device_id in GPUS:
            with devhal.Stream(device=devhal.gpu(device_id)) as stream:
                x = Tensor(np.eye(3, dtype=np.float32))
                assert_holds((x @ x + x).to(devhal.gpu(0)), 2 * np.eye(3))
                stream.record_event().synchronize()
                devhal.empty_cache()
        return result_of("cuCtxGetCurrent")

    assert use_every_gpu() == 0
    with own_context(GPUS[-1]) as context:
        assert use_every_gpu() == context


def test_a_priority_reaches_cuda():
    priority = ctypes.c_int()
    stream = devhal.Stream(priority=-1)
    with own_context():
        cu("cuStreamGetPriority", stream.native_handle, ctypes.byref(priority))
    assert priority.value == -1
    assert stream.__cuda_stream__() == (0, stream.native_handle)


def test_native_work_in_an_access_block_is_ordered_with_other_streams():
    writer, native = devhal.Stream(), devhal.Stream()
    x = devhal.full(1000, 0, devhal.uint8)
    with held(writer.native_handle):
        with writer:
            x += x
        with native.access(writes=[x]) as handle:
            fill(x, 7, handle)
        doubled = x + x
        assert not devhal.current_stream().query()
    assert_holds(doubled, np.full(1000, 14))


def test_waits_cover_native_work_that_devhal_never_saw():
    stream, waiter = devhal.Stream(), devhal.Stream()
    with held(stream.native_handle):
        waiter.wait_stream(stream)
        event = stream.record_event()
        assert [stream.query(), waiter.query(), event.query()] == [False] * 3
        with pytest.raises(TimeoutError):
            stream.synchronize(timeout=0.01)
        with pytest.raises(TimeoutError):
            devhal.synchronize(timeout=0.01)
    waiter.synchronize(timeout=PATIENCE)
    assert stream.query()


def test_a_borrowed_stream_orders_our_ops_with_its_owners(foreign_stream):
    x = devhal.full(1000, 0, devhal.uint8)
    devhal.synchronize()
    with held(foreign_stream), devhal.Stream.from_native(foreign_stream, "gpu:0") as stream:
        assert stream.native_handle == foreign_stream
        fill(x, 3, foreign_stream)
        doubled = x + x
        assert not stream.query()
    assert_holds(doubled, np.full(1000, 6))


def test_an_owner_may_destroy_its_stream_while_our_work_is_pending():
    x = devhal.full(1000, 2, devhal.uint8)
    with own_context():
        handle = result_of("cuStreamCreateWithPriority", 1, 0)
        with held(handle):
            stream = devhal.Stream.from_native(handle)
            with stream:
                doubled = x + x
            cu("cuStreamDestroy_v2", handle)
            quadrupled = doubled + doubled
            del doubled
    devhal.synchronize()
    assert_holds(quadrupled, np.full(1000, 8))


@pytest.mark.parametrize("work", ["devhal.full(4, 3, devhal.uint8) * 2", "host.to('gpu:0')"])
def test_work_is_on_a_borrowed_stream_when_its_call_returns_even_the_first_time(work):
    run(f"""
        host = devhal.Tensor(np.full(4, 6, np.uint8), device="cpu")
        seen = devhal.Tensor(np.zeros(4, np.uint8), device="cpu_pinned")
        address = seen.data_ptr()
        devhal.synchronize(device="cpu")
        with own_context():
            handle = result_of("cuStreamCreateWithPriority", 1, 0)
            with devhal.Stream.from_native(handle):
                result = {work}
            cu("cuMemcpyAsync", address, result.data_ptr(), 4, handle)
            cu("cuStreamSynchronize", handle)
            cu("cuStreamDestroy_v2", handle)
        assert seen.asnumpy().tolist() == [6] * 4
    """)


def test_the_legacy_stream_and_protocol_objects_can_be_borrowed():
    own = devhal.Stream()
    assert devhal.Stream.from_native(own).native_handle == own.native_handle
    for handle in (0, 1):
        with devhal.Stream.from_native(handle) as legacy:
            assert legacy.__cuda_stream__() == (0, 1)
            assert_holds(devhal.ones(3) + 1, [2, 2, 2])


def test_a_handle_that_is_no_stream_of_the_device_is_refused():
    with pytest.raises(ValueError, match="a different stream on each thread"):
        devhal.Stream.from_native(2)
    for handle in (3, 4096, 1 << 62):
        with pytest.raises(ValueError, match=f"{handle} is not a CUDA stream"):
            devhal.Stream.from_native(handle)
    for device_id in GPUS[1:]:
        with pytest.raises(ValueError, match="is not a CUDA stream of gpu:0"):
            devhal.Stream.from_native(devhal.Stream(device=devhal.gpu(device_id)), "gpu:0")


def test_pinned_copies_neither_block_the_host_nor_wait_for_other_streams():
    pinned = devhal.full(4 * MiB, 5, devhal.uint8, device=devhal.cpu_pinned())
    back = devhal.empty(4 * MiB, devhal.uint8, device=devhal.cpu_pinned())
    devhal.synchronize(device="cpu")
    slow, quick = devhal.Stream(), devhal.Stream()
    with held(slow.native_handle):
        with slow:
            back.copy_(pinned.to("gpu:0"))
        with quick:
            overtaker = pinned.to("gpu:0")
        quick.synchronize(timeout=PATIENCE)
        assert not slow.query()
    assert np.all(back.asnumpy() == 5)
    assert np.all(overtaker.asnumpy() == 5)


def test_pageable_copies_do_not_block_the_host_either():
    values = np.random.default_rng(0).integers(0, 255, 7 * MiB + 3, dtype=np.uint8)
    source = Tensor(values, device="cpu")
    with devhal.Stream() as stream, held(stream.native_handle):
        back = source.to("gpu:0").to("cpu")
        assert not stream.query()
    assert_holds(back, values)


def test_a_copy_between_gpus_waits_for_its_source_and_the_caller_does_not():
    for device_id in GPUS[1:]:
        x = devhal.full(3 * MiB, 1, devhal.uint8)
        x.to(devhal.gpu(device_id))  # The first one grants access, which may wait.
        devhal.synchronize(device=devhal.gpu(device_id))
        with held(devhal.current_stream().native_handle):
            x += x
            copy = x.to(devhal.gpu(device_id))
            x += x
            assert not devhal.current_stream(device=copy.device).query()
        assert np.all(copy.asnumpy() == 2)


def test_kernels_loop_over_more_elements_than_one_grid_holds():
    multiprocessors = devhal.get_device_properties(0).multi_processor_count
    count = multiprocessors * 512 * 512 * 4 + 1003
    x = devhal.ones(count, devhal.int32)
    assert devhal.ops.sum(x + x).asnumpy() == 2 * count
    assert devhal.ops.sum(-x[1:]).asnumpy() == 1 - count


def test_pinned_memory_is_reserved_to_the_page_and_given_back():
    run("""
        pinned = devhal.cpu_pinned()
        x = devhal.empty(513 * MiB, devhal.uint8, device=pinned)
        assert devhal.memory_reserved(device=pinned) == 514 * MiB
        assert devhal.memory_reserved(device="gpu") == 0
        del x
        devhal.empty_cache(device=pinned)
        assert devhal.memory_reserved(device=pinned) == 0
    """)


def test_idle_pages_between_live_tensors_serve_a_large_request():
    run("""
        devhal.configure(memory_limit="1GiB")
        devhal.empty(700 * MiB, devhal.uint8)
        kept = [devhal.empty(10 * MiB, devhal.uint8) for _ in range(30)][::2]
        for i, tensor in enumerate(kept):
            tensor[:8] = i
        large = devhal.empty(700 * MiB, devhal.uint8)
        large[-8:] = 99
        assert [t[:1].asnumpy()[0] for t in [*kept, large[-1:]]] == [*range(15), 99]
        del large
        devhal.empty_cache()
        assert devhal.memory_reserved() <= 152 * MiB
    """)


def test_running_out_of_memory_leaves_the_gpu_usable():
    with pytest.raises(devhal.OutOfMemoryError, match="gpu:0"):
        devhal.empty(devhal.gpu_memory_info()[1] + 1, devhal.uint8)
    assert_holds(devhal.ones(2) + 1, [2, 2])
