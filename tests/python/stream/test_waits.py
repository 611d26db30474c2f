"""What every wait does about failures, and `await`."""

import asyncio
import os
import threading

import pytest

import devhal
from devhal import DeviceError, Event, Stream
from support import DEVICE, HOST, OTHER, PATIENCE, Gate, fail, run_python


def awaited(thing):
    async def main():
        await thing

    asyncio.run(main())


def read_on(stream):
    with stream:
        devhal.ones(2).asnumpy()


WAITS = {
    "synchronize": lambda stream: stream.synchronize(),
    "event": lambda stream: stream.record_event().synchronize(),
    "device": lambda stream: devhal.synchronize(device=stream.device),
    "read": read_on,
    "await stream": awaited,
    "await event": lambda stream: awaited(stream.record_event()),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
@pytest.mark.parametrize("reported", ["before the launch", "after the skip", "never"])
def test_a_stream_that_skipped_a_function_says_so_once(wait, reported):
    bad, loader, stream, ran = devhal.empty(4, device=HOST), Stream(), Stream(), []
    loader.launch(fail, writes=[bad])
    if reported == "before the launch":
        with pytest.raises(DeviceError):
            loader.synchronize()
    with Gate(stream):
        for _ in range(3):
            stream.launch(ran.append, reads=[bad])
    if reported == "after the skip":
        with Gate(stream) as gate:
            assert gate.reached.wait(PATIENCE)
        with pytest.raises(DeviceError):
            loader.synchronize()
    with pytest.raises(DeviceError, match="boom") as caught:
        wait(stream)
    assert str(caught.value).count("boom") == 1
    assert ("was skipped on" in str(caught.value)) == (reported != "never")
    wait(stream)
    assert ran == []


def test_word_of_a_skip_goes_to_no_other_stream():
    bad, loader, stream, later = devhal.empty(4, device=HOST), Stream(), Stream(), Stream()
    loader.launch(fail, writes=[bad])
    with pytest.raises(DeviceError):
        loader.synchronize()
    stream.launch(print, reads=[bad])
    later.wait_stream(stream)
    later.synchronize()
    with pytest.raises(DeviceError, match="was skipped"):
        stream.synchronize()


def test_the_stream_that_failed_reports_only_skips_of_what_it_is_given_afterwards():
    bad, stream = devhal.empty(4, device=HOST), Stream()
    stream.launch(fail, writes=[bad])
    failed = stream.record_event()
    with Gate(stream):
        stream.launch(print, reads=[bad])
        with pytest.raises(DeviceError, match="boom"):
            failed.synchronize()
    stream.synchronize()
    stream.launch(print, reads=[bad])
    with pytest.raises(DeviceError, match="was skipped"):
        stream.synchronize()


def test_a_skip_after_a_failed_access_block_is_reported():
    bad, stream = devhal.empty(4, device=HOST), Stream()
    with pytest.raises(KeyError), Stream().access(writes=[bad]):
        fail()
    stream.launch(print, reads=[bad])
    with pytest.raises(DeviceError, match="was skipped .* ended in an exception"):
        stream.synchronize()


@pytest.mark.parametrize("target", [lambda stream: stream, Stream.record_event])
def test_await_lets_other_tasks_run_and_cancelling_ends_only_the_wait(target):
    async def main():
        stream, ran = Stream(), []
        with Gate(stream) as gate:
            stream.launch(lambda: ran.append(1))
            first, second = (asyncio.ensure_future(target(stream)) for _ in range(2))
            await Stream()
            await Event()
            for _ in range(3):
                await asyncio.sleep(0)
            assert not first.done()
            first.cancel()
            gate.open()
            assert await asyncio.wait_for(second, PATIENCE) is None
        assert first.cancelled()
        assert ran == [1]

    asyncio.run(main())


def test_await_is_for_the_work_so_far_and_has_the_cause_of_a_failure():
    async def main():
        stream = Stream()
        with Gate(stream) as first:
            stream.launch(fail)
            waiter = asyncio.ensure_future(stream.record_event())
            with Gate(stream):
                first.open()
                with pytest.raises(DeviceError) as caught:
                    await asyncio.wait_for(waiter, PATIENCE)
        assert isinstance(caught.value.__cause__, KeyError)

    asyncio.run(main())


def test_a_thousand_waiters_share_one_thread_and_end_in_any_order():
    async def main():
        streams = [Stream(device=device) for device in (DEVICE, OTHER) for _ in range(4)]
        gates = [Gate(stream) for stream in streams]
        assert all(gate.reached.wait(PATIENCE) for gate in gates)  # Drivers have their threads now.
        before = set(os.listdir("/proc/self/task"))
        groups = [asyncio.gather(*(s.record_event() for _ in range(125))) for s in streams]
        await asyncio.sleep(0)
        assert len(set(os.listdir("/proc/self/task")) - before) <= 1
        while gates:
            gates.pop().open()
            await asyncio.wait_for(groups.pop(), PATIENCE)
            assert not any(group.done() for group in groups)

    asyncio.run(main())


def test_several_loops_await_one_stream():
    stream, ended = Stream(), []
    with Gate(stream):
        threads = [threading.Thread(target=lambda: ended.append(awaited(stream))) for _ in range(4)]
        for thread in threads:
            thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert len(ended) == 4


def test_await_works_after_a_closed_loop_and_in_a_forked_child():
    printed = run_python(
        """
        import asyncio, os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)

        async def use(patience):
            stream, gate = devhal.Stream(device="cpu"), threading.Event()
            stream.launch(gate.wait)
            waiter = asyncio.ensure_future(stream)
            await asyncio.sleep(0)
            if patience:
                gate.set()
                await asyncio.wait_for(waiter, patience)
            return gate

        asyncio.run(use(0)).set()
        asyncio.run(use(60))
        if os.fork() == 0:
            asyncio.run(use(60))
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        """
    )
    assert printed == "7"


def test_a_loop_of_awaits_for_finished_work_starves_no_other_task():
    async def main():
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(10):
            await Event()
        assert other.done()

    asyncio.run(main())
