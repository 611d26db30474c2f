"""A value means the same by every route, on every thread."""

import operator
from collections import deque

import numpy as np
import pytest

import devhal
from devhal import Tensor, ops
from support import DEVICE, DTYPES, assert_holds, device_lacks, run_python

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


class OnlyDLPack:
    """An array that NumPy cannot read, as PyTorch's bfloat16 is."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    def __array__(self, dtype=None, copy=None):
        raise TypeError("unsupported")


def assigned(value, dtype):
    tensor = devhal.empty(np.shape(value), dtype)
    tensor[...] = value
    return tensor


ARRAY_ROUTES = {
    "constructor": Tensor,
    "assignment": assigned,
    "swapped bytes": lambda a, dtype: Tensor(a.astype(a.dtype.newbyteorder()), dtype),
    "misaligned": lambda a, dtype: Tensor(np.frombuffer(b"." + a.tobytes(), a.dtype, -1, 1), dtype),
    "strided": lambda a, dtype: Tensor(np.repeat(a, 2)[::2], dtype),
    "buffer": lambda a, dtype: Tensor(memoryview(a), dtype),
    "DLPack": lambda a, dtype: Tensor(OnlyDLPack(Tensor(a, device="cpu")), dtype),
}


@pytest.mark.parametrize("route", ARRAY_ROUTES)
@pytest.mark.parametrize("dtype", [*INTEGERS, "bool", "float16", "bfloat16", "float32"])
def test_an_array_converts_as_a_tensor_does(dtype, route):
    floats = np.array([1e20, -1e20, np.inf, np.nan, -1.5, 300.7, 3e9, 257.00000001])
    integers = np.array([2**62 + 2**54 + 1, -300, 70000])
    for array in (floats, floats.astype(np.float32), integers):
        assert_holds(ARRAY_ROUTES[route](array, dtype), ops.cast(Tensor(array), dtype).asnumpy())


def test_long_doubles_clamp_too():
    assert Tensor(np.array([1e30, np.nan], np.longdouble), "int32").tolist() == [2**31 - 1, 0]


def test_bfloat16_comes_in_through_dlpack_as_a_copy():
    source = Tensor([1.5, -2], devhal.bfloat16, device="cpu")
    made, copied = Tensor(OnlyDLPack(source)), devhal.empty(2).copy_(OnlyDLPack(source))
    source.copy_(0)
    assert (made.dtype, made.device) == (devhal.bfloat16, DEVICE)
    assert made.tolist() == copied.tolist() == [1.5, -2]


NUMBER_ROUTES = {
    "constructor": Tensor,
    "list": lambda number, dtype: Tensor([[number]], dtype),
    "list after an int": lambda number, dtype: Tensor([1, number], dtype).reshape(-1)[1],
    "assignment": assigned,
    "assignment of a list": lambda number, dtype: assigned([number], dtype),
    "full": lambda number, dtype: devhal.full(1, number, dtype),
}


@pytest.mark.parametrize("route", NUMBER_ROUTES)
@pytest.mark.parametrize("kind", [int, float, np.int64, np.uint16, np.float32, np.float64])
def test_a_number_that_an_integer_dtype_cannot_hold_raises(kind, route):
    for dtype in ("int8", "uint8"):
        assert NUMBER_ROUTES[route](kind(100), dtype).item() == 100
        with pytest.raises(OverflowError, match=f"300.* out of bounds for {dtype}"):
            NUMBER_ROUTES[route](kind(300), dtype)


@pytest.mark.parametrize("route", ["constructor", "list", "assignment", "full"])
def test_a_large_integer_keeps_its_value_or_rounds_once(route):
    make = NUMBER_ROUTES[route]
    assert make(2**64 - 1, "uint64").item() == 2**64 - 1
    assert make(2**64 - 1, "float32").item() == 2.0**64
    assert make(2**60 + 2**36 + 1, "float32").item() == 2**60 + 2**37


BOOL_OPS = {
    **{f"cast to {d}": lambda a, b, d=d: ops.cast(a, d) for d in [*DTYPES[1:], "uint16"]},
    "add": operator.add,
    "mul": operator.mul,
    "maximum": ops.maximum,
    "broadcast": lambda a, b: a * b[0][0],
    "with a float": lambda a, b: a * 1.5,
    "exp": lambda a, b: ops.exp(a),
    "sum": lambda a, b: ops.sum(a),
    "sum of columns": lambda a, b: ops.sum(a, 0),
}
if not device_lacks("matmul", devhal.bool_):
    BOOL_OPS["matmul"] = operator.matmul
    BOOL_OPS["matmul with a vector"] = lambda a, b: a @ b[0]


@pytest.mark.parametrize("name", BOOL_OPS)
def test_any_byte_but_zero_is_true(name):
    # The products of these bytes, and their common bits, are all zero.
    masks = np.random.default_rng(0).random((2, 70, 70)) < 0.2
    masks[1, 0, 0] = True
    odd = [Tensor(m * np.uint8(byte)).view(bool) for m, byte in zip(masks, (2, 128), strict=True)]
    expected = BOOL_OPS[name](Tensor(masks[0]), Tensor(masks[1]))
    assert_holds(BOOL_OPS[name](*odd), expected.asnumpy())


def test_a_threads_floating_point_mode_changes_no_result():
    printed = run_python("""
        import ctypes, platform

        libm = ctypes.CDLL("libm.so.6")
        tiny = np.full(1 << 21, 1e-30, np.float32)
        expected = (tiny * np.float32(1e-10)).tobytes(), np.float32(1e-40).tobytes()

        # Flush to zero and round towards it, in glibc's fenv_t.
        word, bits = (7, 0xE040) if platform.machine() == "x86_64" else (0, 7 << 22)
        mode = (ctypes.c_uint32 * 8)()
        libm.fegetenv(mode)
        mode[word] |= bits
        libm.fesetenv(mode)

        devhal.configure(threads=3)
        with devhal.Stream(device="cpu"):  # Its thread and the workers inherit the mode.
            x, factor = devhal.Tensor(tiny), devhal.Tensor(1e-10)
            results = [x[:4] * factor, x * factor, x * 1e-10]
            print([expected[0].startswith(bytes(result)) for result in results])
            numbers = [devhal.full(1, 1e-40), devhal.Tensor([1e-40])]
            print([bytes(number) == expected[1] for number in numbers])
        print((tiny * np.float32(1e-10)).any())
    """)
    assert printed.split("\n") == ["[True, True, True]", "[True, True]", "False"]


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t[None],
        lambda t: operator.setitem(t, None, 1),
        lambda t: operator.setitem(t, 0, None),
        lambda t: t.copy_(None),
        lambda t: t.view(None),
        lambda t: ops.relu(None),
        lambda t: ops.add(t, None),
        lambda t: ops.matmul(None, t),
        lambda t: ops.sum(t, keepdims=None),
        lambda t: ops.cast(t, None),
        lambda t: devhal.zeros(None),
        lambda t: devhal.zeros_like(None),
        lambda t: devhal.full(2, None),
        lambda t: devhal.from_dlpack(None),
    ],
)
def test_none_is_refused_in_one_line_that_names_it(call):
    with pytest.raises(TypeError, match=r"\A\w+: [^\n]*None[^\n]*\Z"):
        call(devhal.ones(2))


@pytest.mark.parametrize("data", [range(300, 301), [range(300, 301)], deque([300])], ids=repr)
def test_integers_in_any_sequence_must_fit(data):
    with pytest.raises(OverflowError):
        devhal.Tensor(data, devhal.int8)
    with pytest.raises(OverflowError):
        devhal.empty((1, 1), devhal.int8).copy_(data)


def test_a_view_in_another_byte_order_is_refused():
    raw = devhal.Tensor([0, 0, 0, 1], devhal.uint8)
    assert raw.view("<i4").item() == 1 << 24
    with pytest.raises(TypeError, match="this machine's order"):
        raw.view(">i4")


def test_numpys_booleans_are_booleans():
    assert devhal.ops.sum(devhal.ones(2), keepdims=np.True_).shape == (1,)
    devhal.configure(launch_blocking=np.False_)


def test_a_function_that_writes_a_bfloat16_output_twice_raises():
    with pytest.raises(ValueError, match="read-only"):
        np.mean(np.ones((2, 4)), 0, out=devhal.zeros(4, devhal.bfloat16, device="cpu"))
