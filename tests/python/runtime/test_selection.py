"""The current device and stream, across blocks, threads and tasks."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import devhal
from devhal import Context, Stream, StreamCtx, cpu, current_context, current_stream, gpu
from support import DEVICE, OTHER, TARGET, Gate, assert_holds


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_contexts_are_values():
    assert gpu(1) == Context("gpu", 1) == copy.deepcopy(gpu(1)) != gpu(0)
    assert len({cpu(), cpu(0), devhal.cpu_pinned()}) == 2
    assert (gpu(1).device_type, gpu(1).device_typeid, gpu(1).device_id) == ("gpu", 2, 1)
    assert [repr(make(2)) for make in (devhal.ascend, devhal.opencl, devhal.cpu_shared)] == [
        "ascend(2)",
        "opencl(2)",
        "cpu_shared(2)",
    ]
    for text in ("cpu:3", "CPU:3", "cpu(3)"):
        assert devhal.empty(1, device=text).device == cpu(3)
    for text in ("", "tpu", "cpu:", "cpu:1:2", "cpu(1", "cpu:-1", "cpu:99999999999"):
        with pytest.raises(ValueError, match="not a device|negative"):
            devhal.empty(1, device=text)


def test_selecting_a_device_opens_and_checks_nothing():
    with gpu(123) as chosen:
        assert current_context() == chosen == gpu(123)
        assert devhal.get_current_device() == ("GPU", 123)
        with pytest.raises(ValueError, match="not available|does not exist"):
            devhal.zeros(1)
    with cpu(77):
        assert devhal.memory_stats() == {}


def test_new_threads_see_the_default_but_not_a_block():
    devhal.set_device("CPU", 5)
    with cpu(6), Stream(device=cpu(5)):
        assert in_a_thread(current_context) == cpu(5)
        assert in_a_thread(current_stream).id == 0
    devhal.context.set_context(mode=devhal.context.PYNATIVE_MODE, device_id=7)
    assert devhal.context.get_context("device_id") == 7
    devhal.context.set_context(device_target=TARGET, device_id=0)
    assert current_context() == DEVICE


def test_blocks_nest_and_restore_after_an_exception():
    outer, inner, elsewhere = Stream(), Stream(), Stream(device=OTHER)
    with StreamCtx(outer) as nothing:
        assert nothing is None
        with pytest.raises(KeyError), inner:
            {}[current_stream().id]
        with StreamCtx(None), elsewhere:
            assert (current_context(), current_stream()) == (OTHER, elsewhere)
            assert current_stream(device=DEVICE) == outer
        assert (current_context(), current_stream()) == (DEVICE, outer)
    assert current_stream() == devhal.default_stream()


def test_set_cur_stream_lasts_and_keeps_the_device():
    stream = Stream(device=OTHER)
    with cpu(9):
        devhal.set_cur_stream(stream)
    devhal.set_cur_stream(None)
    assert (current_context(), current_stream(device=OTHER)) == (DEVICE, stream)


def test_each_task_keeps_its_own_choice():
    async def task(choice, mine, theirs):
        with choice:
            before = current_stream()
            mine.set()
            await theirs.wait()
            await asyncio.sleep(0)
            assert current_stream() == before
        return before

    async def main(stream):
        first, second = asyncio.Event(), asyncio.Event()
        return await asyncio.gather(task(stream, first, second), task(OTHER, second, first))

    stream = Stream()
    assert asyncio.run(main(stream)) == [stream, devhal.default_stream(device=OTHER)]
    assert current_stream() == devhal.default_stream(device=DEVICE)


def test_an_op_runs_on_the_current_stream_of_its_operands_device():
    x, stream = devhal.ones(4, device=OTHER), Stream(device=OTHER)
    with Gate(stream), stream, DEVICE:
        y = x + 1
        assert y.device == OTHER
        current_stream().synchronize()
        with devhal.default_stream(device=OTHER):
            z = y + 1
            assert not current_stream().query()
    assert_holds(z, [3] * 4)


def test_mixed_devices_are_refused_but_pinned_memory_counts_as_cpu():
    with pytest.raises(ValueError, match=r"different devices, \w+:0 and cpu:1"):
        devhal.ones(2) + devhal.ones(2, device=cpu(1))
    pinned = devhal.ones(2, device=devhal.cpu_pinned())
    total = pinned + devhal.ones(2, device=cpu())
    assert (pinned.device, total.device) == (devhal.cpu_pinned(), cpu())
    assert_holds(total, [2, 2])


def test_logical_cpus_have_their_own_streams_and_statistics():
    held = devhal.empty(1024, device=cpu(40))
    assert [devhal.memory_allocated(device=cpu(k)) for k in (40, 41)] == [held.nbytes, 0]
    with Gate(devhal.default_stream(device=cpu(40))):
        assert_holds(devhal.ones(1 << 18, device=cpu(41))[:1], [1])
        devhal.synchronize(device=cpu(41))


def test_a_block_ends_its_own_choice_even_out_of_order():
    def suspended(stream):
        with stream:
            yield

    stream = Stream()
    generator = suspended(stream)
    with cpu(2):
        next(generator)
    assert current_stream() == stream
    generator.close()
    assert current_stream() == devhal.default_stream(device=DEVICE)


def test_set_context_does_not_make_a_blocks_device_the_default():
    with cpu(3):
        devhal.context.set_context(device_target=TARGET)
    assert current_context() == DEVICE
