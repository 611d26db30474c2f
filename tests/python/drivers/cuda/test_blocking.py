"""Calls that the GPU can hold up release the GIL, since a host function may be waiting for it.

The stand-in also fails any test in which such a call is made with the GIL held.
"""

import pytest

from cuda_support import run

PRELUDE = """
import ctypes, faulthandler, threading

def hold_until_called(stream, call):
    "Holds a stream with Python code that ends only once another thread is inside `call`."
    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def hold(_):
        while standin.calls().get(call, 0) == 0:
            pass
    handle = stream.native_handle
    standin.reset_calls()
    with own_context():
        cu("cuLaunchHostFunc", handle, hold, None)
    return hold

x, pinned = devhal.ones((4, 4)), devhal.ones((4, 4), device="cpu_pinned")
(x @ x + x).asnumpy()
stream, event = devhal.Stream(), devhal.Stream().record_event()
faulthandler.dump_traceback_later(20, exit=True)
"""


@pytest.mark.parametrize(
    ("device", "setting", "call"),
    [
        ("gpu", "cache_limit=0", "cuMemUnmap"),
        ("gpu", "pool='none'", "cuMemFree_v2"),
        ("cpu_pinned", "cache_limit=0", "cuMemFreeHost"),
    ],
)
def test_a_free_that_gives_memory_back(device, setting, call):
    run(f"""{PRELUDE}
devhal.configure({setting}, device="{device}")
large = devhal.empty(16 * MiB, devhal.uint8, device="{device}")
hold = hold_until_called(stream, "{call}")
del large
assert standin.calls()["{call}"] > 0
""")


@pytest.mark.parametrize(
    ("step", "call"),
    [
        ("x + x", "cuLaunchKernel"),
        ("x @ x", "cublasGemmStridedBatchedEx_64"),
        ("x.copy_(pinned)", "cuMemcpyAsync"),
        ("x.asnumpy()", "cuMemcpyAsync"),
        ("stream.record_event()", "cuEventRecord"),
    ],
)
def test_a_call_into_a_full_queue(step, call):
    run(f"""{PRELUDE}
devhal.synchronize(device="cpu")
hold = hold_until_called(stream, "{call}")
standin.set("QUEUE_DEPTH", 1)
with stream:
    {step}
stream.synchronize()
""")


@pytest.mark.parametrize("step", ["x + x", "stream.query()", "devhal.memory_stats()"])
def test_a_second_thread_that_meets_one_which_is_blocked_in_a_full_queue(step):
    run(f"""{PRELUDE}
handle, second_began = stream.native_handle, threading.Event()
hold = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: second_began.wait() and None)
with stream:
    x + x
    with own_context():
        cu("cuLaunchHostFunc", handle, hold, None)
    x + x
    standin.set("QUEUE_DEPTH", 1)
    standin.reset_calls()
    first = threading.Thread(target=stream.record_event)
    first.start()
    while "cuEventRecord" not in standin.calls():
        pass
    sys.setswitchinterval(60)  # The host function can now run only if we release the GIL.
    second_began.set()
    {step}
first.join()
""")
