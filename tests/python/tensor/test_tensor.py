"""Making tensors, views of them, and what copies or shares."""

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor
from support import DEVICE, DTYPES, HOST, OTHER, Gate, assert_holds

NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype is not devhal.bfloat16]


def layouts(dtype):
    base = (np.arange(24).reshape(2, 3, 4) % 5).astype(dtype)
    yield base
    yield base.T
    yield base[::-1, :, ::2]
    yield base.astype(base.dtype.newbyteorder())
    yield np.broadcast_to(base[0, 0], (3, 4))
    yield np.frombuffer(b"\0" + base.tobytes(), dtype, offset=1)
    yield base[:, :0]
    yield base[1, 2, 3]
    yield np.array(base[1, 2, 3])


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_arrays_of_any_layout_keep_their_dtype_shape_and_values(dtype):
    for array in layouts(np.dtype(dtype.name)):
        tensor = Tensor(array)
        assert (tensor.dtype, tensor.shape, tensor.nbytes) == (dtype, array.shape, array.nbytes)
        assert tensor.dtype is dtype
        assert tensor.device == DEVICE
        np.testing.assert_array_equal(tensor.numpy(), array.astype(dtype.name), strict=True)
        assert_holds(Tensor(array, devhal.bfloat16), array)


def test_python_numbers_and_the_makers_have_default_dtypes():
    defaults = [
        (Tensor(2.0), devhal.float32),
        (Tensor([[1, 2.5]]), devhal.float32),
        (Tensor([]), devhal.float32),
        (Tensor([1, 2]), devhal.int64),
        (Tensor(True), devhal.bool_),
        (Tensor([np.zeros(2)]), devhal.float64),
        (Tensor(np.zeros(2, np.uint16), "int32"), devhal.int32),
        (Tensor(Tensor([1]), np.float16), devhal.float16),
        (devhal.empty(2), devhal.float32),
        (devhal.ops.zeros((2, 0)), devhal.float32),
        (devhal.full(2, 0.5), devhal.float32),
        (devhal.full(2, 2**60 + 1), devhal.int64),
        (devhal.full(2, np.int8(3)), devhal.int8),
    ]
    assert [tensor.dtype for tensor, _ in defaults] == [dtype for _, dtype in defaults]
    assert_holds(devhal.full((), 2**60 + 1), 2**60 + 1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_makers_fill_every_dtype(dtype):
    assert_holds(devhal.ones((3, 5), dtype), np.ones((3, 5)))
    assert_holds(devhal.zeros([15], dtype=dtype), np.zeros(15))


def test_bfloat16_rounds_to_nearest_even_and_comes_back_as_float32():
    values = Tensor([257.0, 259.0, 257.00000001, np.inf, np.nan], devhal.bfloat16).asnumpy()
    expected = np.array([256, 260, 258, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(values, expected, strict=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Tensor(None), TypeError, "must be real numbers"),
        (lambda: Tensor("1.5", devhal.float32), TypeError, "must be real numbers"),
        (lambda: Tensor([None], devhal.float32), TypeError, "must be real numbers"),
        (lambda: Tensor(np.ones(2, complex), "float32"), TypeError, "complex128"),
        (lambda: Tensor(np.ones(2, np.longdouble)), TypeError, "float128 is not supported"),
        (lambda: Tensor([[1], [1, 2]]), ValueError, "inhomogeneous"),
        (lambda: Tensor([300], devhal.int8), OverflowError, "out of bounds for int8"),
        (lambda: Tensor(2**63), OverflowError, "too large"),
        (lambda: Tensor(1, "float33"), TypeError, "not a supported dtype"),
        (lambda: devhal.zeros((2, -1)), ValueError, "negative extent"),
        (lambda: devhal.zeros(2.0), TypeError, "shape must be an int"),
        (lambda: devhal.zeros((2**40, 2**40)), ValueError, "overflows"),
        (lambda: devhal.zeros((2**62, 0, 2**62)), ValueError, "overflows"),
        (lambda: devhal.zeros(2**70), ValueError, "overflows"),
        (lambda: devhal.zeros([1] * 65), ValueError, "65 dimensions"),
        (lambda: devhal.empty(2**63 - 1, devhal.uint8), devhal.OutOfMemoryError, "EiB"),
        (lambda: devhal.full(2, "x"), TypeError, "fill_value must be a real number"),
        (lambda: devhal.full(2, np.nan, devhal.int32), OverflowError, "out of bounds"),
        (lambda: devhal.ones(6).reshape(4, -1), ValueError, "do not fit"),
        (lambda: devhal.ones(6).reshape(-1, -1), ValueError, "do not fit"),
        (lambda: devhal.ones(6)[6], IndexError, "out of bounds for 6 rows"),
        (lambda: devhal.ones(6)[::2], ValueError, "step must be 1"),
        (lambda: devhal.ones((2, 2))[0, 1], TypeError, "leading axis"),
        (lambda: Tensor(1)[0], IndexError, "no axis"),
        (lambda: list(Tensor(1)), TypeError, "no len"),
        (lambda: bool(devhal.ones(2)), ValueError, "one element"),
        (lambda: devhal.ones(2).copy_(np.ones(3)), ValueError, "does not broadcast"),
    ],
)
def test_bad_data_is_refused_with_its_cause(call, error, words, allocated):
    with pytest.raises(error, match=words):
        call()
    assert_holds(Tensor([1]) + 1, [2])


def test_views_share_memory_and_keep_it_alive(allocated):
    array = np.arange(24.0).reshape(6, 4)
    tensor = Tensor(array)
    for key in (2, -1, slice(1, 4), slice(-2, None), slice(4, 2), slice(0, 99), ...):
        tensor[key] += 1
        array[key] += 1
        assert_holds(tensor[key], array[key])
    tensor.reshape(2, -1)[1] = array.reshape(2, -1)[1] = np.arange(12)
    tensor[0] = array[0] = 7
    assert [row.asnumpy().tolist() for row in tensor] == array.tolist()
    row = tensor.reshape((3, 8))[2]
    del tensor
    assert allocated() == 512
    assert_holds(row, array.reshape(3, 8)[2])


def test_a_callers_array_is_free_on_return_even_behind_a_busy_stream():
    array = np.ones(1 << 18, np.float32)
    target = devhal.zeros(array.shape)
    with Gate(devhal.current_stream()):
        made = Tensor(array)
        target.copy_(array)
        array[:] = 9
        with Stream():  # Complete on return: nothing waits for the busy stream.
            assert made.asnumpy().max() == 1
    copy = target.asnumpy()
    copy += 1
    assert target.asnumpy().max() == 1


@pytest.mark.parametrize("device", [DEVICE, HOST, OTHER], ids=["same", "host", "other"])
def test_copies_cast_and_broadcast_between_devices(device):
    source = Tensor([1.5, -2.5, 3.0], device=device)
    target = devhal.empty((2, 3), devhal.int32)
    assert target.copy_(source.reshape(1, 1, 3)) is target
    assert_holds(target, [[1, -2, 3]] * 2)
    assert source.to(device) is source
    moved = target.to(device)
    assert moved.device == device
    assert_holds(source.copy_(target[1]), [1, -2, 3])
    assert_holds(moved, [[1, -2, 3]] * 2)


@pytest.mark.parametrize("size", [8, 100_000])
def test_overlapping_operands_behave_as_in_numpy(size):
    array = np.arange(float(size))
    tensor = Tensor(array)
    for x in (array, tensor):
        x[1:] += x[:-1]
        x[:-2] = x[2:]
        x[2:] = x[:-2]
        rows = x.reshape(4, -1)
        rows -= rows[1]
        x *= x
    assert_holds(tensor, array)


def test_np_asarray_shares_host_memory_once_its_uses_are_complete():
    tensor, stream = devhal.zeros(1 << 18, device=HOST), Stream(device=HOST)
    with stream:
        tensor += 1
        before = tensor * 1
    array = np.asarray(tensor)
    assert stream.query(), "an export counts as a write, so it waits for the read too"
    array += 1
    assert_holds(tensor[:1], [2])
    assert_holds(before[:1], [1])
    assert not np.shares_memory(np.array(tensor), array)
    del tensor
    devhal.zeros(1 << 18, device=HOST).asnumpy()
    assert array.min() == 2
    with pytest.raises(ValueError, match="copy"):
        np.asarray(devhal.ones(1, device=HOST), np.float64, copy=False)


def test_printing_is_numpys():
    array = np.array([[5, 5.5], [-1, 2]], np.float32)
    assert str(Tensor(array)) == str(array)
    assert f"{Tensor(2.5):.2f}" == "2.50"
    assert repr(Tensor([1, 2], device="cpu")) == "Tensor([1, 2], dtype=int64, device='cpu:0')"
    assert (float(Tensor([2.5])), int(Tensor(3)), bool(Tensor(0))) == (2.5, 3, False)


def test_numpy_writes_in_place_and_compares_by_value():
    tensor, array = devhal.ones(3), np.ones(3, np.float32)
    assert [(array == tensor).all(), (tensor == 1).all(), (tensor != tensor).any()] == [1, 1, 0]
    assert 1.0 in tensor
    assert tensor != None  # noqa: E711
    assert {tensor: "by identity"}[tensor]
    alias = array
    alias += tensor
    assert array.tolist() == [2, 2, 2]
    assert np.sqrt(tensor * 4).tolist() == [2, 2, 2]
    output = devhal.empty(3, device=HOST)
    np.negative(tensor, out=output)
    assert_holds(output, [-1] * 3)
