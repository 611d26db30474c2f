"""Errors that the stand-in injects."""

import pytest

import devhal
from cuda_support import MiB, cu, own_context, result_of, run, standin, with_helpers
from support import assert_holds, finish, start_python

FAULT = """
x, elsewhere = devhal.ones((4, 4)), devhal.ones(4, device="gpu:1")
pinned = devhal.zeros((4, 4), device="cpu_pinned")
(x @ x + x * x).to("gpu:1").asnumpy()
devhal.synchronize(device="cpu")
with standin.gate(devhal.current_stream().native_handle):
    standin.inject("kernel", 700)
    y = x * x + x
    pinned.copy_(y)

def fails(step):
    with pytest.raises(devhal.DeviceError, match="gpu:0 has failed.*ILLEGAL_ADDRESS") as caught:
        step()
    return str(caught.value)

def others_work():
    assert (elsewhere + 1).asnumpy().tolist() == [2] * 4
    assert (devhal.ones(2, device="cpu") + 1).asnumpy().tolist() == [2, 2]
"""


def test_a_kernel_fault_fails_its_gpu_and_names_the_ops_in_flight_and_the_remedy():
    run(
        FAULT
        + """
message = fails(devhal.synchronize)
assert "restart the process" in message and "mul, add, copy_" in message, message
for step in (y.asnumpy, pinned.asnumpy, lambda: x + x, devhal.Stream, lambda: devhal.empty(1),
             devhal.gpu_memory_info, devhal.current_stream().query):
    fails(step)
del x, y
devhal.empty_cache()
others_work()
"""
    )


@pytest.mark.parametrize(
    "step",
    [
        "x + x",
        "x @ x",
        "y.to('gpu:1').asnumpy()",
        "x.to('gpu:1').asnumpy()",
        "y.to('cpu').asnumpy()",
        "devhal.empty(64 * MiB)",
        "devhal.Stream()",
        "devhal.Stream.from_native(0)",
        "devhal.gpu_memory_info()",
        "devhal.Tensor([1.0])",
    ],
)
def test_whichever_call_meets_a_fault_first_reports_it_and_spares_the_other_devices(step):
    run(
        FAULT
        + f"""
with own_context():
    while libcuda.cuStreamQuery(ctypes.c_void_p(1)) != 700:
        pass
fails(lambda: {step})
fails(devhal.synchronize)
others_work()
"""
    )


@pytest.mark.parametrize("source", ["y", "pinned"])
@pytest.mark.parametrize("waits", [False, True])
def test_a_copy_to_another_gpu_is_poisoned_by_its_sources_later_fault(source, waits):
    queued = f"""    pinned.copy_(y)
    if {waits}:
        devhal.current_stream(device="gpu:1").wait_stream(devhal.current_stream())
    result = {source}.to("gpu:1") + 1
"""
    run(
        FAULT.replace("    pinned.copy_(y)\n", queued)
        + """
for _ in range(2):
    fails(result.asnumpy)
fails(devhal.synchronize)
others_work()
"""
    )


def test_a_fault_that_nobody_saw_is_printed_at_exit():
    result = finish(start_python(with_helpers(FAULT)))
    assert result.returncode == 0
    assert "gpu:0 has failed" in result.stderr


def test_a_launch_that_is_refused_raises_at_the_call_and_the_gpu_goes_on():
    x = devhal.ones(3)
    assert_holds(x + x, [2, 2, 2])
    standin.inject("cuLaunchKernel", 701)
    with pytest.raises(devhal.DeviceError, match="add failed on .*LAUNCH_OUT_OF_RESOURCES"):
        x + x
    assert_holds(x + x, [2, 2, 2])


def test_memory_that_another_library_took_gives_out_of_memory():
    with own_context():
        devhal.empty_cache()
        taken = result_of("cuMemAlloc_v2", devhal.gpu_memory_info()[0] - 8 * MiB)
        try:
            with pytest.raises(devhal.OutOfMemoryError):
                devhal.empty(16 * MiB, devhal.uint8)
        finally:
            cu("cuMemFree_v2", taken)
    devhal.empty(16 * MiB, devhal.uint8)
