"""The pool as users meet it. Each test has a logical CPU device, and so a pool, of its own."""

import gc
import itertools
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import devhal
from support import Gate, assert_holds, finish, run_python, start_python

MiB = 2**20
KINDS = ["remap", "segment", "naive", "round", "none"]
_ids = itertools.count(100)


@pytest.fixture(autouse=True)
def device():
    with devhal.cpu(next(_ids)) as fresh:
        yield fresh
        devhal.synchronize()
        gc.collect()
        devhal.empty_cache()


def block(mebibytes):
    return devhal.empty(mebibytes * MiB, dtype=devhal.uint8)


def filled(mebibytes, value=1):
    tensor = devhal.full(mebibytes * MiB, value, dtype=devhal.uint8)
    devhal.synchronize()
    return tensor


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def test_a_request_fits_beside_scattered_live_blocks(device):
    devhal.configure(memory_limit="1GiB", device=device)
    block(700)
    kept = [filled(10, value) for value in range(30)][::2]
    large = block(700)
    assert devhal.memory_allocated() == large.nbytes + 150 * MiB
    assert devhal.max_memory_reserved() == 850 * MiB
    for value, tensor in enumerate(kept):
        assert (np.asarray(tensor) == 2 * value).all()


def test_reserved_follows_the_resident_size_up_and_down():
    before = resident()
    tensors = [filled(8) for _ in range(64)]
    assert devhal.memory_reserved() == 512 * MiB
    assert resident() - before == pytest.approx(512 * MiB, abs=16 * MiB)
    tensors = tensors[5::20]
    devhal.empty_cache()
    assert devhal.memory_reserved() == 24 * MiB
    assert resident() - before == pytest.approx(24 * MiB, abs=16 * MiB)


def test_the_cache_limit_caps_idle_memory_but_not_live_memory(device):
    devhal.configure(cache_limit="64MiB", device=device)
    spike = block(4096) if devhal.memory_info()[1] > 5 * 2**30 else block(512)
    assert devhal.memory_reserved() == spike.nbytes
    del spike
    for _ in range(10):
        block(1)
        assert 0 < devhal.memory_reserved() <= 64 * MiB


def test_a_host_that_runs_ahead_does_not_grow_the_pool_without_bound():
    reader, ends = devhal.Stream(), []
    with Gate(reader):
        for value in range(200):
            tensor = devhal.full(64 * MiB, value, dtype=devhal.uint8)
            with reader:
                ends.append(tensor[-1:] + tensor[:1] * 0)
            del tensor
        assert devhal.max_memory_reserved() < 512 * MiB
    assert [end.asnumpy().item() for end in ends] == list(range(200))


def test_a_request_does_not_wait_for_a_stream_that_it_does_not_need(device):
    devhal.configure(memory_limit="100MiB", device=device)
    stuck, moving = devhal.Stream(), devhal.Stream()
    with Gate(stuck), Gate(moving) as gate:
        with stuck:
            first = devhal.ones(MiB, dtype=devhal.uint8)
        with moving:
            second = devhal.ones(80 * MiB, dtype=devhal.uint8)
        del first, second
        gate.open()
        block(90)
        assert not stuck.query()


def test_a_launched_function_allocates_past_the_run_ahead_bound(device):
    stream = devhal.Stream()
    sizes = []
    with Gate(stream), stream:
        stream.launch(
            lambda: sizes.append(devhal.Tensor(np.ones(MiB, np.uint8), device=device).nbytes)
        )
        devhal.ones(300 * MiB, dtype=devhal.uint8)
    stream.synchronize()
    assert sizes == [MiB]


def test_garbage_is_collected_before_memory_runs_out(device):
    devhal.configure(memory_limit="256MiB", device=device)
    gc.disable()
    try:
        for _ in range(100):
            cycle = [block(64)]
            cycle.append(cycle)
    finally:
        gc.enable()
    assert devhal.max_memory_allocated() == 256 * MiB


@pytest.mark.parametrize("kind", KINDS)
def test_out_of_memory_explains_itself_and_harms_nothing(device, kind):
    devhal.configure(pool=kind, memory_limit=64 * MiB, device=device)
    kept = filled(16, 7)
    with pytest.raises(devhal.OutOfMemoryError, match=r"asked for 50.00 MiB with 16.00 MiB live"):
        block(50)
    assert (np.asarray(kept + kept) == 14).all()
    assert block(48).nbytes == 48 * MiB


def test_an_absurd_request_raises_under_the_default_limit():
    with pytest.raises(MemoryError, match="The limit is"):
        block(devhal.memory_info()[1] // MiB + 1)
    assert devhal.memory_reserved() == 0


def test_a_limit_binds_only_its_own_device(device):
    devhal.configure(memory_limit="8MiB", device=device)
    with devhal.cpu(next(_ids)):
        block(10)
    with pytest.raises(devhal.OutOfMemoryError):
        block(10)
    devhal.configure(memory_limit=None, device=device)
    block(10)


def test_pinned_memory_is_reserved_to_the_page_and_returned():
    pinned = devhal.cpu_pinned(next(_ids))
    tensor = devhal.empty(513 * MiB, dtype=devhal.uint8, device=pinned)
    assert devhal.memory_reserved(device=pinned) == 514 * MiB
    assert devhal.memory_reserved() == 0
    del tensor
    devhal.empty_cache(device=pinned)
    assert devhal.memory_reserved(device=pinned) == 0


def test_a_peak_resets_to_what_is_held():
    held = block(100)
    block(300)
    devhal.reset_peak_memory_stats()
    block(10)
    assert devhal.max_memory_allocated() == held.nbytes + 10 * MiB


def test_small_tensors_count_512_bytes_each_and_leave_nothing_behind():
    tensors = [devhal.ones((2, 2)) for _ in range(3)]
    assert devhal.memory_allocated() == 1536
    del tensors
    assert devhal.memory_allocated() == 0
    devhal.synchronize()
    devhal.empty_cache()
    assert devhal.memory_reserved() == 0


def test_the_kind_can_change_under_live_tensors(device):
    tensors = []
    for kind in KINDS * 2:
        devhal.configure(pool=kind, device=device)
        tensors.append(devhal.full(1000, len(tensors)))
    for value, tensor in enumerate(tensors):
        assert_holds(tensor, np.full(1000, value))
    del tensors, tensor
    assert devhal.memory_reserved() == 0


def test_a_free_on_another_thread_leaves_a_reader_its_data():
    reader, seen = devhal.Stream(), []
    holder = [filled(4, 5)]
    with Gate(reader):
        with reader:
            total = devhal.ops.sum(holder[0])
        reader.launch(lambda view: seen.append(int(view)), reads=[total])
        thread = threading.Thread(target=holder.clear)
        thread.start()
        thread.join()
        devhal.empty_cache()
        assert devhal.memory_stats()["total_eager_free_memory"] == 4 * MiB
        block(4).copy_(np.zeros(4 * MiB, np.uint8))
    reader.synchronize()
    assert seen == [20 * MiB]


def test_a_limited_address_space_is_served_by_segments():
    program = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2**35, 2**35))
        def size():
            return int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        before = size()
        tensor = devhal.Tensor(np.ones(1000), device="cpu")
        print(size() - before < 2**30, tensor.asnumpy().sum())
    """
    assert run_python(program) == "True 1000.0"


ALLOCATE = """
    tensor = devhal.empty(5000, dtype=devhal.uint8, device="cpu")
    print(devhal.memory_reserved(device="cpu"))
"""


@pytest.mark.parametrize(
    ("variables", "reserved"),
    [
        ({"MXNET_GPU_MEM_POOL_TYPE": "Round"}, 2 * MiB),
        ({"MXNET_CPU_MEM_POOL_TYPE": "Round"}, 8192),
        ({"MXNET_CPU_MEM_POOL_TYPE": "Round", "DEVHAL_POOL": "segment"}, 2 * MiB),
        ({"MXNET_CPU_MEM_POOL_TYPE": "Naive", "MXNET_CPU_POOL_PAGE_SIZE": "3072"}, 6144),
        ({"DEVHAL_POOL": "naive", "MXNET_CPU_MEM_LARGE_ALLOC_ROUND_SIZE": "5120"}, 10240),
        ({"MXNET_USE_NAIVE_STORAGE_MANAGER": "1"}, 5120),
    ],
)
def test_mxnets_variables_choose_the_pool(variables, reserved):
    assert run_python(ALLOCATE, **variables) == str(reserved)


def test_a_wrong_mxnet_variable_is_named():
    result = finish(start_python(ALLOCATE, MXNET_CPU_MEM_POOL_TYPE="round"))
    assert "MXNET_CPU_MEM_POOL_TYPE is wrong: 'round' is not one of 'Naive'" in result.stderr
