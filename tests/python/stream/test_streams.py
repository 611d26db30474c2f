"""Asynchrony, events, and the order between streams."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import devhal
from devhal import DeviceError, Event, Stream, Tensor
from support import HOST, ON_CPU, OTHER, PATIENCE, Gate, assert_holds


def test_calls_return_before_their_work_is_done():
    stream, x = Stream(), devhal.ones(4)
    with Gate(stream), stream:
        y = x + 1
        event = stream.record_event()
        assert (stream.query(), event.query()) == (False, False)
    stream.synchronize()
    assert (stream.query(), event.query()) == (True, True)
    assert_holds(y, [2] * 4)


def test_two_streams_run_at_the_same_time():
    meeting = threading.Barrier(2, timeout=PATIENCE)
    for stream in (Stream(), Stream()):
        stream.launch(meeting.wait)
    devhal.synchronize()
    assert not meeting.broken


def test_launch_passes_views_in_stream_order_on_another_thread():
    x, y = Tensor([1.0, 2.0], device=HOST), devhal.empty((1, 2), device=HOST)
    seen = []

    def double(source, nothing, target):
        target[0] = source * 2
        seen.extend([source.flags.writeable, nothing.shape, threading.current_thread()])

    x += 1
    Stream().launch(double, reads=[x, x[:0]], writes=y)
    x += 100
    assert_holds(y, [[4, 6]])
    assert seen[:2] == [False, (0,)]
    assert seen[2] is not threading.current_thread()


def test_a_view_that_a_function_keeps_stays_valid():
    kept = []
    Stream().launch(kept.append, reads=[devhal.full(64, 7.0, device=HOST)])
    devhal.synchronize()
    devhal.zeros(64, device=HOST).asnumpy()
    assert (kept[0] == 7).all()


@pytest.mark.parametrize(
    "wait",
    [
        lambda waiter, held: waiter.wait_stream(held),
        lambda waiter, held: waiter.wait_event(held.record_event()),
        lambda waiter, held: held.record_event().wait(waiter),
    ],
)
def test_a_wait_holds_the_stream_but_not_the_host(wait):
    held, waiter, order = Stream(), Stream(), []
    with Gate(held):
        held.launch(lambda: order.append("first"))
        wait(waiter, held)
        waiter.launch(lambda: order.append("second"))
        with pytest.raises(TimeoutError):
            waiter.synchronize(timeout=0.01)
    waiter.synchronize()
    assert order == ["first", "second"]


def test_a_wait_takes_the_latest_record_and_an_unrecorded_event_is_complete():
    held, free, waiter, event = Stream(), Stream(), Stream(), Event()
    assert event.query() is True
    event.wait(waiter)
    event.synchronize()
    with Gate(held):
        assert held.record_event(event) is event
        event.record(free)
        event.wait(waiter)
        event.record(held)
        waiter.synchronize(timeout=PATIENCE)
        assert not event.query()
    with pytest.raises(ValueError, match="the event belongs to"):
        event.record(Stream(device=OTHER))


@pytest.mark.parametrize("first", ["reads", "writes"])
@pytest.mark.parametrize("second", ["reads", "writes"])
@pytest.mark.parametrize("rows", [slice(3, 6), slice(4, 8)], ids=["overlapping", "disjoint"])
def test_streams_wait_for_each_other_exactly_when_their_bytes_conflict(first, second, rows):
    x, other = devhal.zeros(8, device=HOST), Stream()
    with Gate(Stream(), **{first: x[:4]}):
        other.launch(len, **{second: x[rows]})
        if "writes" in (first, second) and rows.start < 4:
            with pytest.raises(TimeoutError):
                other.synchronize(timeout=0.01)
        else:
            other.synchronize(timeout=PATIENCE)


def test_reading_on_the_host_waits_for_another_streams_write():
    x, writer = devhal.zeros(4), Stream()
    with ThreadPoolExecutor(1) as pool:
        with Gate(writer), writer:
            x += 1
            printed = pool.submit(str, x)
            while devhal.default_stream().query():  # Until the read has been queued.
                assert not printed.done()
        assert printed.result() == "[1. 1. 1. 1.]"


@pytest.mark.parametrize("size", [4, 1 << 20])
@pytest.mark.parametrize("where", ["here", "on another thread"])
def test_freed_memory_is_not_reused_while_another_stream_reads_it(size, where, allocated):
    reader, held = Stream(), [devhal.ones(size)]
    with Gate(reader):
        with reader:
            total = devhal.ops.sum(held[0])
        if where == "here":
            held.clear()
        else:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(held.clear).result()
        assert allocated() == 512, "the count falls although the read is pending"
        others = [devhal.zeros(size), Tensor(np.zeros(size, np.float32))]
    assert float(total) == size
    assert [float(devhal.ops.sum(other)) for other in others] == [0, 0]


def test_elapsed_time_measures_the_work_across_streams_and_is_signed():
    start, end, first, second = Event(True), Event(True), Stream(), Stream()
    marks = []

    def work():
        marks.append(time.perf_counter())
        sum(range(300_000))
        marks.append(time.perf_counter())

    with Gate(first):
        start.record(first)
        first.launch(work)
        second.wait_stream(first)
        end.record(second)
        sum(range(300_000))  # Time in the queue, which must not count.
        opened = time.perf_counter()
    end.synchronize()
    longest = (time.perf_counter() - opened) * 1e3
    assert (marks[1] - marks[0]) * 1e3 <= start.elapsed_time(end) <= longest
    assert end.elapsed_time(start) == -start.elapsed_time(end)


def test_timing_the_wrong_event_says_what_to_do():
    stream, start, end = Stream(), Event(enable_timing=True), Event(enable_timing=True)
    start.record(stream)
    start.synchronize()
    with pytest.raises(RuntimeError, match="end event was never recorded"):
        start.elapsed_time(end)
    with pytest.raises(RuntimeError, match="start event is not timed.*enable_timing=True"):
        stream.record_event().elapsed_time(start)
    with Gate(stream):
        end.record(stream)
        with pytest.raises(DeviceError, match=r"end event is not complete.*synchronize\(\)"):
            start.elapsed_time(end)
    end.synchronize()
    assert start.elapsed_time(end) > 0


@pytest.mark.parametrize("blocking", [False, True])
def test_a_timeout_names_the_stream_and_the_wait_can_be_repeated(blocking):
    stream = Stream(name="peer")
    with Gate(stream):
        event = stream.record_event(Event(blocking=blocking))
        for wait in (stream.synchronize, event.synchronize, devhal.synchronize):
            for timeout in (0, 0.005):
                with pytest.raises(TimeoutError, match=f"stream {stream.id} 'peer' of"):
                    wait(timeout=timeout)
    event.synchronize(timeout=float("inf"))
    assert event.query()


def test_a_full_queue_blocks_the_caller_with_the_gil_released():
    stream, x, submitted = Stream(), devhal.zeros(1, devhal.int32), []

    def flood(x):
        with stream:
            for _ in range(5000):
                x += 1
                submitted.append(None)

    with ThreadPoolExecutor(1) as pool:
        with Gate(stream):
            flooding = pool.submit(flood, x)
            while len(submitted) < 2000:
                assert not flooding.done()
            with pytest.raises(TimeoutError):
                stream.synchronize(timeout=0.05)
            assert len(submitted) <= 2048
        flooding.result()
    assert int(x) == 5000


def test_a_dropped_stream_finishes_its_work():
    stream, x = Stream(), devhal.ones(2)
    with Gate(stream):
        with stream:
            y = x * 3
        del stream
        assert Stream().query()
    assert_holds(y, [3, 3])


def test_access_orders_the_callers_own_work():
    x, stream = devhal.zeros(1 << 18), Stream()
    with Stream():
        x += 1
        written = devhal.current_stream().record_event()
    with stream.access(writes=[x]) as handle:
        assert handle == stream.native_handle
        assert (handle == 0) == ON_CPU
    stream.synchronize()
    assert written.query()


@pytest.mark.parametrize(("limit", "size", "most"), [("16MiB", 12, 16), (None, 64, 512)])
def test_tensors_that_only_queued_functions_hold_are_waited_for(limit, size, most):
    device = devhal.cpu(60 + size)
    devhal.configure(memory_limit=limit, device=device)
    stream = Stream(device=device)
    for _ in range(20):
        # The function is slow beside this loop, whichever machine runs it.
        stream.launch(lambda _: sum(range(200_000)), devhal.empty(size << 18, device=device))
    stream.synchronize()
    assert devhal.max_memory_reserved(device=device) <= most << 20
    devhal.empty_cache(device=device)
