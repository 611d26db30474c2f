"""Memory that only queued work holds is bounded, and waited for before an allocation fails."""

import gc
import itertools
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

import devhal
from support import PATIENCE, Gate, fail, run_python

pytestmark = pytest.mark.host

MiB = 1 << 20
device_ids = itertools.count(700)


@pytest.fixture
def device():
    fresh = devhal.cpu(next(device_ids))
    yield fresh
    devhal.empty_cache(device=fresh)


def launch_on_block(stream, mebibytes):
    block = devhal.empty(mebibytes * MiB, devhal.uint8, device=stream.device)
    stream.launch(len, writes=[block[:1]])


def launch_on_import(stream, mebibytes):
    stream.launch(len, reads=[devhal.from_dlpack(np.zeros(mebibytes * MiB, np.uint8))])


def op_on_import(stream, mebibytes):
    with stream:
        devhal.from_dlpack(np.zeros(mebibytes * MiB, np.uint8))[:1] + 1


def op_on_block(stream, mebibytes):
    with devhal.Stream(device=stream.device):  # The stream's own would be reused at once.
        block = devhal.Tensor(np.zeros(mebibytes * MiB, np.uint8))
    with stream:
        block[:1] + 1


KINDS = [launch_on_block, launch_on_import, op_on_import, op_on_block]


@pytest.mark.parametrize("kinds", [[kind] for kind in KINDS] + [KINDS])
def test_a_producer_stops_near_the_bound_and_goes_on_with_its_stream(kinds):
    stream, queued, reached = devhal.Stream(), [], threading.Event()

    def produce():
        for kind in itertools.islice(itertools.cycle(kinds), 60):
            kind(stream, 16)
            queued.append(16)
            if sum(queued) >= 224:
                reached.set()

    with ThreadPoolExecutor(1) as pool, Gate(stream):
        producing = pool.submit(produce)
        assert reached.wait(PATIENCE)
        assert not wait([producing], timeout=0.3).done
        assert sum(queued) <= 320
    producing.result()
    assert len(queued) == 60


def test_what_the_program_still_holds_counts_against_no_bound():
    stream = devhal.Stream()
    blocks = [devhal.empty(64 * MiB, devhal.uint8) for _ in range(8)]
    array = np.zeros(64 * MiB, np.uint8)
    with Gate(stream), stream:
        for block in blocks:
            stream.launch(len, writes=[block])
            devhal.from_dlpack(array)[:1] + 1  # The same bytes count once.
        assert not stream.query()


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_no_thread_runs_out_while_queued_functions_hold_the_memory(device, threads):
    devhal.configure(memory_limit=(threads + 1) * 2 * MiB, device=device)

    def produce(_):
        stream = devhal.Stream(device=device)
        for _ in range(20):
            batch = devhal.empty(2 * MiB, devhal.uint8, device=device)
            stream.launch(lambda view: sum(range(20_000)), writes=[batch])
            del batch
        stream.synchronize()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(produce, range(threads)))
    assert devhal.memory_allocated(device=device) == 0


def test_an_allocation_does_not_wait_for_a_function_on_a_live_tensor(device):
    devhal.configure(memory_limit=8 * MiB, device=device)
    kept = devhal.empty(6 * MiB, devhal.uint8, device=device)
    with Gate(devhal.Stream(device=device), writes=[kept]) as gate:
        assert gate.reached.wait(PATIENCE)
        with pytest.raises(devhal.OutOfMemoryError):
            devhal.empty(6 * MiB, devhal.uint8, device=device)


def test_numpy_waits_for_its_dropped_arrays_that_queued_work_reads():
    program = """
        devhal.configure(memory_limit="40MiB")
        stream = devhal.Stream()
        with devhal.numpy_allocator(), stream:
            for _ in range(20):
                stream.launch(lambda: sum(range(200_000)))
                devhal.from_dlpack(np.empty(16 << 20, np.uint8))[:1] + 1
        print("done")
    """
    assert run_python(program) == "done"


def fail_unseen(stream, mebibytes):
    stream.launch(fail, writes=[devhal.empty(mebibytes * MiB, devhal.uint8, device=stream.device)])
    event = stream.record_event()
    while not event.query():
        pass


def test_unreported_failures_keep_a_bounded_amount_and_their_causes(device):
    stream = devhal.Stream(device=device)
    for _ in range(12):
        fail_unseen(stream, 40)
    assert devhal.memory_allocated(device=device) == 40 * MiB
    with pytest.raises(devhal.DeviceError, match="4 more failures") as raised:
        stream.synchronize()
    assert "views" in raised.value.__cause__.__traceback__.tb_frame.f_locals


def test_an_unreported_failure_gives_up_its_operands_before_memory_runs_out(device):
    devhal.configure(memory_limit=16 * MiB, device=device)
    stream = devhal.Stream(device=device)
    fail_unseen(stream, 12)
    assert devhal.empty(12 * MiB, devhal.uint8, device=device).nbytes == 12 * MiB
    with pytest.raises(devhal.DeviceError) as raised:
        stream.synchronize()
    assert 'raise KeyError("boom")' in "".join(traceback.format_exception(raised.value.__cause__))


def test_a_tensor_is_freed_though_the_last_request_for_its_buffer_raised(device):
    tensor = devhal.empty(MiB, devhal.uint8, device=device)
    devhal.Stream(device=device).launch(fail, writes=[tensor])
    with pytest.raises(devhal.DeviceError):
        memoryview(tensor)
    del tensor
    gc.collect()
    devhal.synchronize(device=device)
    assert devhal.memory_allocated(device=device) == 0


def raise_with_view(view):
    raise ValueError("bad batch", view)


@pytest.mark.parametrize("limit", [None, 128 * MiB])
@pytest.mark.parametrize("function", [lambda view: view.fil(0), raise_with_view])
def test_exceptions_that_hold_their_operands_are_bounded_too(device, function, limit):
    devhal.configure(memory_limit=limit, device=device)
    stream = devhal.Stream(device=device)
    for _ in range(24):
        stream.launch(function, writes=[devhal.empty(32 * MiB, devhal.uint8, device=device)])
        while not stream.query():
            pass
    assert devhal.memory_allocated(device=device) <= 384 * MiB
    with pytest.raises(devhal.DeviceError, match="16 more failures") as raised:
        stream.synchronize()
    assert "'fil'" in str(raised.value.__cause__) or "bad batch" in str(raised.value.__cause__)


def test_clearing_a_failures_frames_closes_no_generator(device):
    def load():
        try:
            fail()
        except KeyError as error:
            yield error
        yield "more"

    def reraise(view, error):
        raise error

    loader, stream = load(), devhal.Stream(device=device)
    batch = devhal.empty(100 * MiB, devhal.uint8, device=device)
    stream.launch(reraise, writes=[batch], args=[next(loader)])
    with pytest.raises(devhal.DeviceError):
        stream.synchronize()
    assert list(loader) == ["more"]


def test_an_allocation_that_a_short_wait_serves_collects_no_garbage(device, monkeypatch):
    collections = []
    monkeypatch.setattr(gc, "collect", lambda: collections.append(1))
    devhal.configure(memory_limit=8 * MiB, device=device)
    stream = devhal.Stream(device=device)
    for _ in range(100):
        launch_on_block(stream, 4)
    stream.synchronize()
    assert len(collections) < 10
