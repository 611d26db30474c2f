"""Large requests, and a GPU with no memory to spare, on the stand-in."""

import pytest

from cuda_support import run

FILL = """
def fill_with_idle_pages():
    blocks = [devhal.empty(2 * MiB, devhal.uint8) for _ in range(devhal.gpu_memory_info()[0] >> 21)]
    assert devhal.gpu_memory_info()[0] == 0

x = devhal.ones((4, 4))
x.asnumpy()
"""


def test_a_first_allocation_of_two_gibibytes_takes_a_few_calls():
    run("""
        devhal.ones(1).asnumpy()
        for size in (2048 * MiB, 2048 * MiB + 12345):
            standin.reset_calls()
            x = devhal.empty(size, devhal.uint8)
            assert sum(standin.calls().values()) <= 30, standin.calls()
            x[-2:] = 7
            assert x[-2:].asnumpy().tolist() == [7, 7]
            del x
            devhal.empty_cache()
            assert devhal.memory_reserved() == 0
    """)


@pytest.mark.parametrize("size", ["free + 2 * MiB", "8 * 1024 * MiB", "1 << 40"])
def test_a_request_that_cannot_fit_is_refused_in_a_few_calls(size):
    run(f"""
        with own_context():
            result_of("cuMemAlloc_v2", 1024 * MiB)
            devhal.ones(1).asnumpy()
        free = devhal.gpu_memory_info()[0] + devhal.memory_reserved()
        standin.reset_calls()
        with pytest.raises(devhal.OutOfMemoryError, match="gpu:0 is out of memory"):
            devhal.empty({size}, devhal.uint8)
        assert sum(standin.calls().values()) <= 20, standin.calls()
        devhal.empty(free, devhal.uint8)
    """)


@pytest.mark.parametrize(
    "step",
    [
        "assert (x + x).asnumpy()[0, 0] == 2",
        "x += x; assert x.asnumpy()[0, 0] == 2",
        "assert (x @ x).asnumpy()[0, 0] == 4",
        "devhal.Stream().synchronize()",
        "assert x.share_memory().asnumpy()[0, 0] == 1",
    ],
)
def test_cuda_gets_the_pools_idle_memory_when_it_needs_some(step):
    run(
        f"{FILL}\nfill_with_idle_pages()\n{step}\nassert devhal.last_error() is None",
        STANDIN_MEMORY_MIB="64",
    )


def test_freed_shared_memory_is_waited_for_by_an_ordinary_request():
    run(
        """
        import gc, threading
        shared, opened = devhal.empty(24 * MiB, devhal.uint8).share_memory(), threading.Event()
        with devhal.Stream() as stream:
            stream.launch(opened.wait)
            shared[:1] += 1
        del shared
        gc.callbacks.append(lambda phase, info: info["generation"] == 2 and opened.set())
        devhal.empty(56 * MiB, devhal.uint8)
        assert opened.is_set()
        """,
        STANDIN_MEMORY_MIB="64",
    )


def test_idle_shared_memory_serves_an_ordinary_request():
    run(
        """
        devhal.empty(24 * MiB, devhal.uint8).share_memory()
        devhal.synchronize()
        devhal.empty(60 * MiB, devhal.uint8)
        """,
        STANDIN_MEMORY_MIB="64",
    )


def test_idle_pinned_memory_serves_a_copy_of_ordinary_host_memory():
    run(
        """
        devhal.empty(64 * MiB, devhal.uint8, device="cpu_pinned")
        assert devhal.Tensor([1, 2]).asnumpy().tolist() == [1, 2]
        """,
        STANDIN_MEMORY_MIB="64",
    )


def test_a_gpu_that_is_really_full_says_so_and_goes_on_once_there_is_room():
    run(
        FILL
        + """
taken = devhal.empty(devhal.gpu_memory_info()[0], devhal.uint8)
with pytest.raises(devhal.DeviceError, match="no memory left for CUDA's own use"):
    (x + x).asnumpy()
del taken
assert (x + x).asnumpy()[0, 0] == 2
""",
        STANDIN_MEMORY_MIB="64",
    )


@pytest.mark.parametrize("supported", [0, 1])
def test_network_cards_can_reach_pages_where_the_gpu_supports_that(supported):
    run(
        f"""
        import ctypes

        for x in (devhal.ones(4), devhal.ones(4).share_memory()):
            capable, start = ctypes.c_int(), x.data_ptr() >> 21 << 21
            cu("cuPointerGetAttribute", ctypes.byref(capable), 15, start)
            assert capable.value == {supported}
        """,
        STANDIN_RDMA=str(supported),
    )
