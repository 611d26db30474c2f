"""How many driver calls each operation makes, counted by the stand-in."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import devhal
from cuda_support import MiB, cu, own_context, run, standin, work_calls
from devhal import ops

TIMES = 100


def warm_calls(step):
    """The calls of many steps, queued far ahead of the device."""
    for _ in range(2):
        devhal.synchronize()
        with standin.gate(devhal.current_stream().native_handle):
            standin.reset_calls()
            for _ in range(TIMES):
                step()
            calls = work_calls()
    return calls


@pytest.mark.parametrize(
    "op",
    [lambda x: x + x, lambda x: x * 2, lambda x: x.__iadd__(x), ops.sum, lambda x: devhal.ones(3)],
)
def test_a_warm_op_is_one_launch(op):
    x = devhal.ones(64)
    assert warm_calls(lambda: op(x)) == {"cuLaunchKernel": TIMES}


def test_a_warm_op_with_a_large_result_is_one_launch():
    x = devhal.ones(MiB // 2)
    assert warm_calls(lambda: x + x) == {"cuLaunchKernel": TIMES}


def test_a_warm_op_on_another_streams_result_is_one_launch():
    with devhal.Stream() as other, standin.gate(other.native_handle):
        x = devhal.ones(64)
    standin.reset_calls()
    for _ in range(TIMES):
        x * 2
    devhal.current_stream().native_handle  # noqa: B018
    assert work_calls().get("cuEventRecord", 0) <= 3


def test_a_long_op_is_one_launch_and_one_marker():
    x = devhal.ones(2 * MiB, devhal.uint8)
    (x + x).asnumpy()
    with standin.gate(devhal.current_stream().native_handle):
        standin.reset_calls()
        x += x
        calls = work_calls()
    calls.pop("cuEventCreate", None)
    assert calls == {"cuLaunchKernel": 1, "cuEventRecord": 1}


def test_a_small_read_is_queued_behind_its_work_and_waits_once():
    x = devhal.ones(64)
    (x + x).asnumpy()
    with ThreadPoolExecutor(1) as pool, standin.gate(devhal.current_stream().native_handle):
        y = x + x
        standin.reset_calls()
        read = pool.submit(y.asnumpy)
        while not {"cuEventQuery", "cuStreamQuery"} & set(standin.calls()):
            pass
        before_the_wait = work_calls()
    assert read.result().tolist() == [2] * 64
    for calls in (before_the_wait, work_calls()):
        assert (calls.get("cuMemcpyAsync"), calls["cuEventRecord"]) == (1, 1)


def test_a_read_that_was_given_up_does_not_spoil_the_next():
    run("""
        import signal

        ones, twos, other = devhal.ones(64), devhal.full(64, 2.0), devhal.Stream()
        twos.asnumpy()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with standin.gate(devhal.current_stream().native_handle):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            with pytest.raises(KeyboardInterrupt):
                ones.asnumpy()
            with other:
                assert twos.asnumpy().tolist() == [2] * 64
            assert standin.live("pinned") == 2
    """)


def test_a_warm_product_is_one_call_of_cublas():
    x = devhal.ones((4, 4))
    assert warm_calls(lambda: x @ x) == {"cublasGemmStridedBatchedEx_64": TIMES}


def test_with_its_context_current_an_op_only_checks_that():
    x = devhal.ones(64)
    with own_context():
        warm_calls(lambda: x + x)
        calls = standin.calls()
    calls.pop("standin_open_gate")
    assert calls == {"cuCtxGetCurrent": TIMES, "cuLaunchKernel": TIMES}


@pytest.mark.parametrize("device", ["gpu", "cpu_pinned"])
@pytest.mark.parametrize("size", [1, 64 * MiB])
def test_a_warm_allocation_and_free_call_nothing(device, size):
    devhal.empty(size, devhal.uint8, device=device)
    standin.reset_calls()
    for _ in range(TIMES):
        devhal.empty(size, devhal.uint8, device=device)
    assert standin.calls() == {}


def test_an_event_is_one_record_and_one_wait_and_events_are_reused():
    event, waiter = devhal.Event(), devhal.Stream()
    calls = warm_calls(lambda: (event.record(), waiter.wait_event(event)))
    assert calls.pop("cuEventQuery", 0) < TIMES / 10
    assert calls == {"cuEventRecord": TIMES, "cuStreamWaitEvent": TIMES}


def test_a_pinned_copy_is_one_copy_and_one_marker():
    pinned, x = devhal.empty(64, device="cpu_pinned"), devhal.empty(64)
    calls = warm_calls(lambda: x.copy_(pinned))
    assert calls.pop("cuEventQuery", 0) < TIMES / 10
    assert calls == {"cuMemcpyAsync": TIMES, "cuEventRecord": TIMES}


@pytest.mark.parametrize(("virtual", "call"), [("1", "cuMemCreate"), ("0", "cuMemAlloc_v2")])
def test_the_pool_remaps_where_it_can_and_gives_everything_back(virtual, call):
    used = run(
        """
        free = devhal.gpu_memory_info()[0]
        x = devhal.ones(3 * MiB) + 1
        assert devhal.gpu_memory_info()[0] == free - devhal.memory_reserved() < free
        assert np.all(x.asnumpy() == 2)
        del x
        devhal.empty_cache()
        assert devhal.gpu_memory_info()[0] == free and standin.live("physical") == 0
        print(*{"cuMemCreate", "cuMemAlloc_v2"} & set(standin.calls()))
        """,
        STANDIN_VIRTUAL_MEMORY=virtual,
    )
    assert used == call


def test_streams_and_events_that_come_and_go_leave_nothing_behind():
    run("""
        def churn():
            for _ in range(50):
                with devhal.Stream() as stream:
                    x = devhal.ones((4, 4))
                    (x @ x).asnumpy()
                    stream.record_event(devhal.Event(enable_timing=True)).synchronize()

        churn()
        before = {kind: standin.live(kind) for kind in ("stream", "event", "physical", "pinned")}
        churn()
        for kind, count in before.items():
            assert standin.live(kind) < count + 25, kind
    """)


def test_a_device_that_keeps_up_is_seldom_polled():
    event, x, large = devhal.Event(), devhal.ones(64), devhal.ones(MiB // 2)
    stream = devhal.current_stream().native_handle
    (x + x + (large + large)[:64]).asnumpy()
    standin.reset_calls()
    for _ in range(3 * TIMES):
        x + x
        devhal.empty(large.shape)
        event.record()
        with own_context():
            cu("cuStreamSynchronize", stream)
    calls = work_calls()
    assert calls.get("cuEventQuery", 0) + calls.get("cuStreamQuery", 0) < TIMES / 10
