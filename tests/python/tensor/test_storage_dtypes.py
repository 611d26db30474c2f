"""`view`, and the dtypes that are stored and exchanged but have no arithmetic."""

import copy
import pickle

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor, ops
from processes import handle_of
from support import DEVICE, DTYPES, HOST, OTHER, assert_holds

ml_dtypes = pytest.importorskip("ml_dtypes")
INTEGERS = ["int16", "uint16", "uint32", "uint64"]
UNCASTABLE = ["complex64", "complex128", "float8_e4m3fn", "float8_e5m2"]
STORAGE = INTEGERS + UNCASTABLE
EVERY = [dtype.name for dtype in DTYPES] + STORAGE


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def noise(name, shape=(4, 3)):
    count = int(np.prod(shape)) * numpy_dtype(name).itemsize
    bits = np.random.default_rng(1).integers(0, 256, count, np.uint8)
    return bits.view(numpy_dtype(name)).reshape(shape)


def bytes_of(tensor):
    return tensor.reshape(-1).view(devhal.uint8).asnumpy().tobytes()


def launched_copy(tensor):
    result = devhal.empty_like(tensor, device=HOST)
    Stream(device=HOST).launch(lambda a, b: np.copyto(b, a), [tensor.to(HOST)], [result])
    return result


ROUTES = {
    "constructor": Tensor,
    "to": lambda t: t.to(OTHER).to(DEVICE),
    "copy_": lambda t: devhal.empty_like(t).copy_(t),
    "broadcast": lambda t: devhal.empty((2, *t.shape), t.dtype).copy_(t)[1],
    "cast to itself": lambda t: ops.cast(t, t.dtype),
    "deepcopy": copy.deepcopy,
    "pickle 4": lambda t: pickle.loads(pickle.dumps(t, 4)),
    "pickle 5": lambda t: pickle.loads(pickle.dumps(t, 5)),
    "shared": lambda t: pickle.loads(handle_of(t.to(HOST).share_memory())),
    "dlpack": lambda t: devhal.from_dlpack(t.to(HOST).__dlpack__(max_version=(1, 1))),
    "launch": launched_copy,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", STORAGE)
def test_a_storage_dtype_keeps_its_bits_by_every_route(name, route):
    array = noise(name)
    result = ROUTES[route](Tensor(array))
    assert (result.dtype, result.shape) == (getattr(devhal, name), array.shape)
    assert bytes_of(result) == array.tobytes()


@pytest.mark.parametrize("name", STORAGE)
def test_a_storage_dtype_is_zeroed_and_copied_onto_itself(name):
    array = noise(name)
    tensor = Tensor(array)
    tensor[1:] = tensor[:-1]
    tensor[0] = 0
    assert bytes_of(tensor) == bytes(array[0].nbytes) + array[:-1].tobytes()
    assert bytes_of(devhal.zeros_like(tensor)) == bytes(array.nbytes)
    assert devhal.zeros((), name).item() == 0


@pytest.mark.parametrize("name", STORAGE[:6])
def test_numpy_shares_the_storage_dtypes_that_it_has(name):
    array = np.arange(6).astype(name)
    tensor = devhal.from_dlpack(array, copy=False)
    for shared in (np.from_dlpack(tensor), np.asarray(tensor), np.asarray(memoryview(tensor))):
        assert (shared.dtype, shared.ctypes.data) == (array.dtype, array.ctypes.data)
    assert_holds(devhal.from_dlpack(array[::-2]), array[::-2])


@pytest.mark.parametrize("name", UNCASTABLE[2:])
def test_every_float8_is_read_as_its_float32(name):
    array = np.arange(256, dtype=np.uint8).view(numpy_dtype(name))
    for tensor in (Tensor(array), Tensor(array, devhal.float32)):
        np.testing.assert_array_equal(tensor.asnumpy(), array.astype(np.float32), strict=True)


def test_pythons_complex_numbers_become_complex64():
    tensor = Tensor([1j, 2])
    tensor[1] = 3 - 1j
    assert (tensor.dtype, tensor.tolist(), complex(tensor[0])) == ("complex64", [1j, 3 - 1j], 1j)


@pytest.mark.parametrize("name", INTEGERS)
def test_the_storage_integers_are_filled_and_cast_over_their_whole_range(name):
    limits = np.iinfo(name)
    assert devhal.full(2, limits.max, name).tolist() == [limits.max] * 2
    for number in (limits.max + 1, limits.min - 1):
        with pytest.raises(OverflowError, match=f"out of bounds for {name}"):
            devhal.full(2, number, name)
    for other in ["bool", "int8", "uint8", "int32", "int64", "float32", "float64", *INTEGERS]:
        array = noise(name, 70)
        assert_holds(ops.cast(Tensor(array), other), array.astype(other))
        array = np.arange(70).astype(other) if "int" not in other else noise(other, 70)
        assert_holds(ops.cast(Tensor(array), name), array.astype(name))


@pytest.mark.parametrize("name", ["uint32", "uint64"])
def test_floats_clamp_to_the_wide_unsigned_integers(name):
    most = np.iinfo(name).max
    values = [-1.5, np.nan, 2.9, 0.75 * (most + 1), most + 1.0, np.inf]
    for source in ("float64", "float32", "bfloat16"):
        result = ops.cast(Tensor(values, source), name)
        assert result.tolist() == [0, 0, 2, 3 * (most + 1) // 4, most, most]


def test_a_large_uint64_rounds_to_bfloat16_once():
    tie = 2**63 + 2**55
    result = ops.cast(Tensor([tie, tie + 1], devhal.uint64), devhal.bfloat16)
    assert result.tolist() == [2.0**63, 2.0**63 + 2.0**56]


@pytest.mark.parametrize("name", STORAGE)
def test_arithmetic_on_a_storage_dtype_names_the_remedy(name):
    x, plain = devhal.zeros((2, 2), name), devhal.ones((2, 2), devhal.int32)
    calls = [
        *(lambda op=op: op(x) for op in (ops.neg, ops.abs, ops.exp, ops.relu, ops.sum)),
        *(lambda op=op: op(plain, x) for op in (ops.add, ops.div, ops.maximum, ops.matmul)),
        lambda: x * 0.5,
        lambda: 1 - x,
        lambda: x.__iadd__(x),
        lambda: ops.add(plain, plain, out=x),
    ]
    if name in UNCASTABLE:
        calls += [
            lambda: devhal.ones(2, name),
            lambda: ops.cast(x, devhal.float32),
            lambda: ops.cast(plain, name),
            lambda: plain.copy_(x.to(OTHER)),
        ]
    for call in calls:
        with pytest.raises(TypeError, match=f"{name}.* storage dtype.*; .*(cast|view)"):
            call()


@pytest.mark.parametrize("name", EVERY)
def test_a_view_has_the_same_bytes_with_the_last_axis_scaled(name):
    array = noise("int32", (3, 8))
    tensor = Tensor(array)
    view = tensor[1:].view(name)
    assert (view.dtype, view.shape) == (name, array[1:].view(numpy_dtype(name)).shape)
    view[0] = devhal.zeros(1, name)
    array[1] = 0
    assert_holds(tensor, array)
    assert_holds(view.view(devhal.int32), array[1:])
    assert tensor[:0].view(name).shape == (0, view.shape[1])


def test_an_op_between_two_views_of_one_tensor_reads_the_old_values():
    tensor = Tensor(np.arange(5000, dtype=np.int32))
    narrow = tensor.view(devhal.int16)
    old = narrow[:5000].asnumpy()
    tensor.copy_(narrow[:5000])
    tensor.view(devhal.float32).copy_(tensor)
    assert_holds(tensor.view(devhal.float32), old)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: devhal.zeros((4, 3), devhal.uint8), "3 bytes of its last axis"),
        (lambda: devhal.zeros(9, devhal.uint8)[1:], "address is not a multiple of 4"),
        (lambda: devhal.zeros((), devhal.int64), "no axis to scale"),
    ],
)
def test_a_view_that_cannot_be_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make().view(devhal.float32)
