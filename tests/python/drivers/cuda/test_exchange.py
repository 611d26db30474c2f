"""DLPack and `__cuda_array_interface__` on a GPU, with the driver API as the other library."""

import ctypes

import numpy as np
import pytest

import devhal
from cuda_support import cu, held, libcuda, own_context, result_of
from support import assert_holds

LEGACY, NON_BLOCKING, NOT_READY = 1, 1, 600
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@pytest.fixture
def theirs():
    with own_context():
        handle = result_of("cuStreamCreateWithPriority", NON_BLOCKING, 0)
        yield handle
        cu("cuStreamSynchronize", handle)
        cu("cuStreamDestroy_v2", handle)


def is_busy(handle):
    return libcuda.cuStreamQuery(ctypes.c_uint64(handle)) == NOT_READY


def assert_held(stream):
    with pytest.raises(TimeoutError):
        stream.synchronize(timeout=0.02)


class Producer:
    """Offers a view of `host` as if it were the same view of `address` on the GPU."""

    def __init__(self, view, host, address, stream):
        self.view, self.shift, self.stream = view, address - host.ctypes.data, stream

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream):
        event = result_of("cuEventCreate", 2)
        cu("cuEventRecord", event, self.stream)
        cu("cuStreamWaitEvent", stream, event, 0)
        cu("cuEventDestroy_v2", event)
        capsule = self.view.__dlpack__()
        data_and_device = (ctypes.c_int64 * 2).from_address(capsule_pointer(capsule, b"dltensor"))
        data_and_device[:] = data_and_device[0] + self.shift, 2
        return capsule


@pytest.fixture
def upload(theirs):
    address = result_of("cuMemAlloc_v2", 4096)

    def copy(host):
        pinned = devhal.Tensor(host, device="cpu_pinned")
        cu("cuMemcpyAsync", address, pinned.data_ptr(), host.nbytes, theirs)
        cu("cuStreamSynchronize", theirs)
        return address

    yield copy
    devhal.synchronize()
    cu("cuMemFree_v2", address)


@pytest.mark.parametrize("way", ["handle", None, 1, 2, "interface"])
def test_the_consumers_stream_waits_for_a_pending_write_and_the_host_does_not(way, theirs):
    tensor, writer = devhal.zeros(64) + 0, devhal.Stream()
    tensor.copy_(1)
    devhal.synchronize()
    consumer = theirs if way == "handle" else LEGACY
    with held(writer.native_handle):
        with writer:
            tensor.copy_(5)
        if way == "interface":
            assert tensor.__cuda_array_interface__["stream"] == LEGACY
        else:
            tensor.__dlpack__(stream=theirs if way == "handle" else way)
        assert is_busy(consumer)
    cu("cuStreamSynchronize", consumer)
    assert writer.query()


def test_minus_one_orders_nothing_and_zero_is_refused(theirs):
    tensor, writer = devhal.zeros(64), devhal.Stream()
    with held(writer.native_handle), writer:
        tensor.copy_(5)
        tensor.__dlpack__(stream=-1)
        assert not is_busy(LEGACY)
    with pytest.raises(ValueError, match="pass 1 for the default stream"):
        tensor.__dlpack__(stream=0)


@pytest.mark.parametrize("way", ["dlpack", "interface"])
def test_memory_is_not_reused_while_the_consumers_stream_may_still_use_it(way, theirs):
    tensor = devhal.zeros(1024, devhal.uint8)
    export = (
        tensor.__dlpack__(stream=theirs) if way == "dlpack" else tensor.__cuda_array_interface__
    )
    devhal.synchronize()
    with held(theirs if way == "dlpack" else LEGACY):
        del tensor, export
        assert devhal.memory_stats()["total_eager_free_memory"] == 1024
    devhal.synchronize()
    assert devhal.memory_stats()["total_eager_free_memory"] == 0


def test_the_interface_describes_the_tensor():
    tensor = devhal.ones((4, 3), devhal.float16)[1:]
    assert tensor.__dlpack_device__() == (2, 0)
    assert tensor.__cuda_array_interface__ == {
        "version": 3,
        "shape": (3, 3),
        "typestr": "<f2",
        "data": (tensor.data_ptr(), False),
        "strides": None,
        "stream": 1,
    }
    assert tensor[:0].__cuda_array_interface__["data"] == (0, False)


def test_the_host_gets_a_copy_only_if_it_asks_for_one():
    tensor = devhal.Tensor([1, 2])
    assert np.from_dlpack(tensor, device="cpu").tolist() == [1, 2]
    with pytest.raises(BufferError, match="needs a copy"):
        tensor.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="asnumpy"):
        memoryview(tensor)
    assert devhal.from_dlpack(np.ones(2), device="gpu").device == devhal.gpu()


def test_every_stream_that_uses_an_import_runs_after_its_producer(theirs, upload):
    host, other = np.zeros(16, np.uint8), devhal.Stream()
    address = upload(host)
    (devhal.ones(16, devhal.uint8) * 2).asnumpy()  # Loading a kernel may wait for the whole GPU.
    with held(theirs):
        cu("cuMemsetD8Async", address, 3, 16, theirs)
        tensor = devhal.from_dlpack(Producer(host, host, address, theirs))
        with other:
            doubled = tensor * 2
        assert_held(other)
    assert tensor.data_ptr() == address
    assert_holds(doubled, [6] * 16)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_strided_imports_are_copied(dtype, theirs, upload):
    host = np.arange(120).astype(dtype).reshape(4, 5, 6)
    address = upload(host)
    for view in (host, host.T, host[1:, ::2], host[::-1], host[..., ::2], host.swapaxes(0, 1)):
        tensor = devhal.from_dlpack(Producer(view, host, address, theirs), copy=True)
        assert tensor.data_ptr() != address
        assert_holds(tensor, view)
