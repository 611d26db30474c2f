"""Sharing host memory with NumPy and with Python's buffers, and launching C functions."""

import ctypes
import gc
import hashlib
import io
import threading
import weakref

import numpy as np
import pytest

import devhal
from support import DEVICE, DTYPES, PATIENCE, Gate, assert_holds, build_c_library, fail, run_python

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != devhal.bfloat16]
EXPORTS = [np.from_dlpack, np.asarray, lambda t: np.asarray(memoryview(t))]
exports = pytest.mark.parametrize("export", EXPORTS, ids=["dlpack", "asarray", "buffer"])


@pytest.fixture(autouse=True)
def on_cpu(on_the_test_device):
    devhal.set_device("CPU")


class Old:
    """A producer, and a consumer's view of one, from before DLPack 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def death_of(array):
    dead = threading.Event()
    weakref.finalize(array, dead.set)
    return dead


def fill_later(stream, tensor, value):
    stream.launch(lambda view: view.fill(value), writes=[tensor])


@exports
@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_every_dtype_and_shape_goes_out_and_comes_back_without_a_copy(export, dtype):
    for shape in [(), (1,), (2, 3), (2, 1, 3, 1, 2), (0, 3)]:
        tensor = devhal.ones(shape, dtype)
        array = export(tensor)
        np.testing.assert_array_equal(array, tensor.asnumpy(), strict=True)
        back = devhal.from_dlpack(array, copy=False)
        assert (back.shape, back.dtype, back.data_ptr()) == (shape, dtype, tensor.data_ptr())


def test_producers_and_consumers_from_before_version_1_are_served():
    array = np.arange(3.0)
    assert devhal.from_dlpack(Old(array)).data_ptr() == array.ctypes.data
    tensor = devhal.ones(3, devhal.bfloat16)
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert devhal.from_dlpack(Old(tensor)).dtype == devhal.bfloat16
    assert np.from_dlpack(Old(devhal.Tensor([1, 2]))).tolist() == [1, 2]


@exports
def test_an_export_keeps_the_memory_until_its_consumer_lets_go(export):
    gc.collect()
    before = devhal.memory_allocated()
    array = export(devhal.full(1000, 7, devhal.uint8)[500:])
    assert devhal.memory_allocated() == before + 1024
    assert array.sum() == 3500
    del array
    devhal.ones(5).__dlpack__(max_version=(1, 0))  # A capsule that nobody takes.
    assert devhal.memory_allocated() == before


@exports
def test_an_export_waits_for_reads_and_writes_on_streams_that_are_not_current(export):
    tensor, copy, stream = devhal.zeros(4), devhal.empty(4), devhal.Stream()
    gate = Gate(stream)
    fill_later(stream, tensor, 3)
    stream.launch(lambda x, y: np.copyto(y, x), reads=[tensor], writes=[copy])
    threading.Timer(0.02, gate.open).start()
    array = export(tensor)
    assert array.tolist() == [3] * 4
    array[:] = 9
    assert_holds(copy, [3] * 4)


@exports
def test_an_export_reports_the_failure_of_the_work_that_it_waits_for(export):
    tensor = devhal.zeros(4)
    devhal.Stream().launch(fail, reads=[tensor])
    with pytest.raises(devhal.DeviceError) as caught:
        export(tensor)
    assert isinstance(caught.value.__cause__, KeyError)
    assert export(tensor).tolist() == [0] * 4


def test_a_failure_that_a_buffer_request_reported_is_not_raised_again():
    tensor = devhal.zeros(4)
    devhal.Stream().launch(fail, writes=[tensor])
    with pytest.raises(devhal.DeviceError):
        memoryview(tensor)
    tensor.copy_(1.0)
    assert tensor.__array__().tolist() == [1] * 4


def test_a_long_chain_of_imports_is_freed_on_a_small_stack():
    code = """
        import threading, weakref
        def chain():
            array = np.zeros(4)
            first = weakref.ref(array)
            for _ in range(5000):
                array = np.from_dlpack(devhal.from_dlpack(array))
            del array
            print(first())
        threading.stack_size(256 << 10)
        threading.Thread(target=chain).start()
    """
    assert run_python(code) == "None"


def test_an_import_keeps_its_array_until_the_queued_uses_are_complete():
    array, stream = np.full(1000, 2.0), devhal.Stream()
    dead, tensor = death_of(array), devhal.from_dlpack(array)
    with Gate(stream), stream:
        total = devhal.ops.sum(tensor)
        del array, tensor
        assert not dead.wait(0.02)
    assert dead.wait(PATIENCE)
    assert float(total) == 2000

    array = np.ones(3)
    dead, view = death_of(array), devhal.from_dlpack(array)[1:]
    del array
    assert not dead.is_set()
    del view
    assert dead.is_set()


def test_one_stuck_stream_does_not_keep_the_imports_of_another():
    stuck, moving = devhal.Stream(), devhal.Stream()
    array = np.ones(3)
    dead = death_of(array)
    with Gate(stuck):
        with Gate(moving), moving:
            fill_later(moving, devhal.from_dlpack(array), 2)
            fill_later(stuck, devhal.from_dlpack(np.ones(3)), 2)
            with stuck:
                devhal.from_dlpack(np.ones(3)).copy_(2)
            devhal.from_dlpack(array).copy_(2)
            del array
        assert dead.wait(PATIENCE)


@pytest.mark.parametrize("own", [False, True], ids=["numpy's", "ours"])
def test_imports_that_overlap_are_ordered_and_those_that_do_not_are_not(own):
    array = np.asarray(devhal.zeros(12)) if own else np.zeros(12, np.float32)
    left, right = devhal.from_dlpack(array[:4]), devhal.from_dlpack(array[8:])
    writer, reader = devhal.Stream(), devhal.Stream()
    with Gate(writer), reader:
        fill_later(writer, left, 1)
        right += 2
        reader.synchronize(timeout=PATIENCE)
        bridge = devhal.from_dlpack(array[2:10]) * 1
        with pytest.raises(TimeoutError):
            reader.synchronize(timeout=0.02)
    assert_holds(bridge, [1, 1, 0, 0, 0, 0, 2, 2])


def test_an_import_of_our_own_export_is_ordered_with_the_original():
    tensor, stream = devhal.zeros((2, 2), device=devhal.cpu(1)), devhal.Stream()
    back = devhal.from_dlpack(np.from_dlpack(tensor)[1])
    with Gate(stream):
        fill_later(stream, tensor, 5)
        doubled = back * 2
    assert_holds(doubled, [10, 10])


def test_operands_that_overlap_through_two_imports_behave_as_in_numpy():
    array, expected = np.arange(5000.0), np.arange(5000.0)
    head, tail = devhal.from_dlpack(array[:-1]), devhal.from_dlpack(array[1:])
    tail += head
    tail.copy_(head)
    expected[1:] += expected[:-1]
    expected[1:] = expected[:-1]
    assert_holds(tail, expected[1:])


def test_poison_is_shared_by_overlapping_imports_and_ends_with_them():
    array = np.zeros(8)
    whole, part = devhal.from_dlpack(array), devhal.from_dlpack(array[2:4])
    devhal.Stream().launch(fail, writes=[whole])
    with pytest.raises(devhal.DeviceError, match="boom"):
        devhal.synchronize()
    del whole
    with pytest.raises(devhal.DeviceError, match="never computed"):
        part.asnumpy()
    assert_holds(devhal.from_dlpack(array[:2]), [0, 0])
    del part
    assert_holds(devhal.from_dlpack(array), array)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "int64"])
def test_any_strided_view_is_copied_with_the_right_values(dtype):
    random = np.random.default_rng(1)
    base = np.arange(120).astype(dtype).reshape(4, 5, 6)
    for _ in range(100):
        steps = tuple(slice(None, None, random.choice([1, 1, 2, -1, -3, 7])) for _ in range(3))
        view = base[steps].transpose(random.permutation(3))
        tensor = devhal.from_dlpack(view)
        assert_holds(tensor, view)
        assert (tensor.data_ptr() == view.ctypes.data) == view.flags.c_contiguous


@pytest.mark.parametrize(
    ("array", "reason"),
    [
        (np.arange(6.0).reshape(2, 3).T, "not C-contiguous"),
        (np.broadcast_to(np.arange(2.0), (3, 2)), "not C-contiguous"),
        (np.arange(9, dtype=np.uint8)[1:].view(np.int32), "not aligned"),
    ],
)
def test_what_cannot_be_shared_is_copied_or_refused(array, reason):
    tensor, before = devhal.from_dlpack(array), array.copy()
    tensor += 1
    assert_holds(tensor, before + 1)
    np.testing.assert_array_equal(array, before)
    with pytest.raises(BufferError, match=reason):
        devhal.from_dlpack(array, copy=False)


@pytest.mark.parametrize("options", [{"copy": True}, {"device": "cpu:1"}], ids=str)
def test_a_copy_sees_pending_writes_and_leaves_the_array_free_on_return(options):
    array, stream = np.zeros(1 << 20), devhal.Stream()
    gate = Gate(stream)
    fill_later(stream, devhal.from_dlpack(array), 1)
    threading.Timer(0.02, gate.open).start()
    copy = devhal.from_dlpack(array, **options)
    array[::-1] = 2
    assert np.all(copy.asnumpy() == 1)
    assert np.from_dlpack(copy, copy=True).ctypes.data != copy.data_ptr()


def test_bad_requests_say_what_is_wrong_and_leak_nothing():
    array = np.zeros(2, np.uint32)
    dead, capsule = death_of(array), array.__dlpack__()
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_uint8.from_address(address + 21).value = 24  # DLTensor's dtype.bits
    with pytest.raises(TypeError, match="dtype uint24 is not supported"):
        devhal.from_dlpack(capsule)
    del array, capsule
    assert dead.is_set()
    with pytest.raises(TypeError, match="__dlpack__"):
        devhal.from_dlpack([1, 2])
    with pytest.raises(ValueError, match="needs a copy"):
        devhal.from_dlpack(np.ones(2), device="cpu:1", copy=False)
    capsule = np.ones(2).__dlpack__()
    devhal.from_dlpack(capsule)
    with pytest.raises(ValueError, match="used already"):
        devhal.from_dlpack(capsule)
    with pytest.raises(ValueError, match="stream=None"):
        devhal.ones(2).__dlpack__(stream=1)
    with pytest.raises(BufferError, match="device type 8"):
        devhal.ones(2).__dlpack__(dl_device=(8, 0))
    with pytest.raises(BufferError, match="no bfloat16"):
        memoryview(devhal.ones(2, devhal.bfloat16))
    assert not hasattr(devhal.ones(2), "__cuda_array_interface__")


@pytest.mark.parametrize("place", [(3, 0), (13, 0), (1, 1), (1, -1), (2, 99), (2, -1), (10, 0)])
@pytest.mark.parametrize("device", ["cpu", "cpu_pinned"])
def test_an_export_is_where_it_was_asked_for_or_is_refused(device, place):
    with pytest.raises(BufferError):
        devhal.ones(2, device=device).__dlpack__(dl_device=place)


class Elsewhere:
    """An array on a device that devhal cannot use, which it copies to the host on request."""

    def __init__(self, place):
        self.place = place

    def __dlpack_device__(self):
        return self.place

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert (stream, dl_device) == (None, (1, 0))
        if copy is False:
            raise BufferError("only a copy can be had")
        return np.arange(3.0).__dlpack__(max_version=max_version)


@pytest.mark.parametrize("place", [(8, 0), (10, 1), (2, 99)])
def test_an_array_on_a_device_that_we_lack_comes_through_the_host(place):
    for device in (devhal.cpu(), devhal.cpu(1), DEVICE):
        tensor = devhal.from_dlpack(Elsewhere(place), device=device)
        assert tensor.device == device
        assert_holds(tensor, [0, 1, 2])
    with pytest.raises(BufferError, match="only a copy"):
        devhal.from_dlpack(Elsewhere(place), device="cpu", copy=False)
    old = Elsewhere(place)
    old.__dlpack__ = lambda stream=None: None
    with pytest.raises(BufferError, match="takes no dl_device"):
        devhal.from_dlpack(old, device="cpu")


def test_files_and_hashes_take_a_tensor_as_bytes():
    tensor = devhal.zeros((2, 3), devhal.uint8)
    assert io.BytesIO(b"abcdef").readinto(tensor) == 6
    assert memoryview(tensor + 0).tolist() == [list(b"abc"), list(b"def")]
    assert hashlib.sha256(tensor).digest() == hashlib.sha256(b"abcdef").digest()


def test_exit_is_clean_with_imports_exports_and_queued_uses_alive():
    for _ in range(3):
        run_python("""
            devhal.set_device("CPU")
            kept = devhal.from_dlpack(np.ones(9)), np.from_dlpack(devhal.ones(9))
            capsule = kept[0].__dlpack__()
            for _ in range(200):
                devhal.from_dlpack(np.ones(100_000)) + 1
        """)


C_SOURCE = """
#include <stdint.h>
void twice(const float* x, float* y, int64_t n) { while (n--) y[n] = 2 * x[n]; }
int sizes(void* x, int64_t* y, int64_t n, int64_t m) { y[0] = n; y[1] = m; return n == 1 ? 7 : 0; }
void numbers(double* y, float a, int8_t b, double c, uint32_t d, _Bool e, int16_t f, int64_t g,
             float h, int32_t i, uint64_t j) {
  *y++ = a, *y++ = b, *y++ = c, *y++ = d, *y++ = e, *y++ = f, *y++ = g, *y++ = h, *y++ = i, *y = j;
}
void count(volatile int* calls) { ++*calls; }
int reaches(volatile int* calls, int n) {
  for (int64_t i = 0; i < 20000000000; ++i) if (*calls == n) return 1;
  return 0;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_c_library(C_SOURCE, tmp_path_factory.mktemp("native") / "native.so")


def declared(library, name, restype, *argtypes):
    return ctypes.CFUNCTYPE(restype, *argtypes)((name, ctypes.CDLL(library)))


def test_a_c_function_gets_addresses_then_sizes_and_fails_by_its_status(library):
    pointer, size = ctypes.c_void_p, ctypes.c_int64
    twice = declared(library, "twice", None, ctypes.POINTER(ctypes.c_float), pointer, size)
    sizes = declared(library, "sizes", ctypes.c_int, pointer, pointer, size, size)
    stream, y, found = devhal.Stream(), devhal.empty(3), devhal.empty(2, devhal.int64)
    with Gate(stream):
        stream.launch(twice, reads=[devhal.Tensor([1.0, 2.0, 3.0])], writes=[y])
        stream.launch(sizes, reads=[y], writes=[found])
        del twice
    assert_holds(y, [2, 4, 6])
    assert_holds(found, [3, 2])
    stream.launch(sizes, reads=[y[:1]], writes=[found])
    with pytest.raises(devhal.DeviceError, match="status 7"):
        found.asnumpy()


def test_a_failing_c_function_is_named(library):
    sizes = ctypes.CDLL(library).sizes
    sizes.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_int64] * 2
    stream = devhal.Stream()
    stream.launch(sizes, devhal.ones(3), devhal.empty(2, devhal.int64), args=(1, 0))
    with pytest.raises(devhal.DeviceError, match="the C function sizes returned the status 7"):
        stream.synchronize()


def test_a_c_function_gets_args_of_every_kind_in_registers_and_on_the_stack(library):
    kinds = ["float", "int8", "double", "uint32", "bool", "int16", "int64", "float", "int32"]
    types = [getattr(ctypes, f"c_{kind}") for kind in ["void_p", *kinds, "uint64"]]
    args = [1.5, -128, 0.1, 2**32 - 1, True, np.int64(-3), -(2**40), 7, -9, 2**63]
    found = devhal.empty(10, devhal.float64)
    devhal.Stream().launch(declared(library, "numbers", None, *types), writes=found, args=args)
    assert_holds(found, [float(value) for value in args])


def test_a_python_function_gets_args_as_they_were_at_the_launch():
    stream, y, args = devhal.Stream(), devhal.empty(2), [3]
    with Gate(stream):
        stream.launch(lambda x, y, n: np.multiply(x, n, y), devhal.ones(2), y, args=args)
        args[0] = 4
    assert_holds(y, [3, 3])


def test_args_that_do_not_suit_the_function_are_refused(library):
    tensor, stream = devhal.ones(1), devhal.Stream()
    for types, args, error, message in [
        ([ctypes.c_int8], [128], ValueError, r"args\[0\] is 128, .* out of the range of .* c_byte"),
        ([ctypes.c_uint64], [-1], ValueError, "out of the range"),
        ([ctypes.c_int], [1.5], TypeError, "is 1.5, which does not convert to .* c_int"),
        ([ctypes.c_float], ["1"], TypeError, "does not convert"),
        ([ctypes.c_int64] * 2, [1], TypeError, "a number for each of the 1 args"),
        ([], [1], TypeError, "a number for each of the 1 args"),
        ([ctypes.c_longdouble], [1], TypeError, "c_longdouble"),
        ([ctypes.c_double] * 9, [1] * 9, TypeError, "up to 8 of them floating"),
        ([ctypes.c_int] * 16, [1] * 16, TypeError, "16 arguments at most"),
        ([ctypes.c_int], [tensor], TypeError, "put it in reads or writes"),
        ([ctypes.c_int], 1, TypeError, "a tuple or a list"),
    ]:
        function = declared(library, "count", None, ctypes.c_void_p, *types)
        with pytest.raises(error, match=message):
            stream.launch(function, writes=[tensor], args=args)


def test_c_functions_run_one_after_another_while_python_holds_the_gil(library):
    printed = run_python(f"""
        import ctypes as c, sys
        sys.setswitchinterval(1000)
        calls, stream = devhal.zeros(1, devhal.int32, device="cpu"), devhal.Stream(device="cpu")
        address, with_gil = c.c_void_p(calls.data_ptr()), c.PyDLL({str(library)!r})
        count = c.CFUNCTYPE(None, c.c_void_p)(("count", with_gil))
        for _ in range(100):
            stream.launch(count, writes=[calls])
        print(with_gil.reaches(address, 100))
    """)
    assert printed == "1"


def test_a_c_function_with_another_signature_is_refused(library):
    pointer, tensor, stream = ctypes.c_void_p, devhal.ones(1), devhal.Stream()
    for function, message in [
        (ctypes.CDLL(library).count, "argtypes are None"),
        (declared(library, "count", None), "a pointer for each of the 1 tensors"),
        (declared(library, "count", None, pointer, ctypes.c_double), "c_double"),
        (declared(library, "count", None, pointer, pointer), "64-bit sizes"),
        (declared(library, "count", ctypes.c_double, pointer), "restype"),
        (ctypes.PYFUNCTYPE(None, pointer)(1), "needs the GIL"),
    ]:
        with pytest.raises(TypeError, match=message):
            stream.launch(function, writes=[tensor])
    with pytest.raises(ValueError, match="null"):
        stream.launch(ctypes.CFUNCTYPE(None)())
