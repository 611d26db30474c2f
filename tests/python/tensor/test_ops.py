"""Every op against NumPy."""

import itertools
import operator

import numpy as np
import pytest

import devhal
from devhal import Tensor, ops
from support import DTYPES, assert_holds, device_lacks

BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "maximum": np.maximum,
    "matmul": np.matmul,
}
UNARY = {
    "neg": np.negative,
    "abs": np.abs,
    "exp": np.exp,
    "relu": lambda x: np.maximum(x, np.zeros_like(x)),
    "sum": np.sum,
}
TOLERANCE = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 1e-5, "float64": 1e-12}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def sample(shape, dtype, seed=0):
    """A tensor and its twin in NumPy, where float16 stands for bfloat16."""
    values = np.random.default_rng(seed).integers(-8, 9, shape)
    if "float" in dtype.name:
        values = values / 4
    array = np.asarray(values).astype(dtype.name.replace("bfloat", "float"))
    return Tensor(array, dtype), array


def check(ours, numpys, *operands):
    """Compares results, or that both refuse. Each operand is a pair (ours, NumPy's)."""
    tensors, arrays = zip(*operands, strict=True)
    try:
        expected = np.asarray(numpys(*arrays))
    except TypeError:
        with pytest.raises(TypeError):
            ours(*tensors)
        return
    result = ours(*tensors)
    # int16 and uint64 have no arithmetic here, and NumPy has no bfloat16.
    name = {"int16": "int32", "uint64": "int64"}.get(expected.dtype.name, expected.dtype.name)
    given = {str(getattr(tensor, "dtype", "")) for tensor in tensors}
    if name == "float16" and "bfloat16" in given:
        name = "float32" if "float16" in given else "bfloat16"
    assert (result.dtype.name, result.shape) == (name, expected.shape), given
    tolerance = TOLERANCE.get(expected.dtype.name if name != "bfloat16" else name, 0)
    np.testing.assert_allclose(result.asnumpy(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("name", BINARY)
def test_binary_ops_promote_every_pair_of_dtypes(name):
    for a, b in itertools.product(DTYPES, DTYPES):
        operands = sample((5, 5), a), sample(5, b, seed=1)
        dtype = (operands[0][0] * operands[1][0]).dtype
        if device_lacks(name, dtype):
            words = f"^{name} of {dtype.name} cannot run on {devhal.get_device_name(0)}"
            with pytest.raises(devhal.DeviceError, match=words):
                getattr(ops, name)(operands[0][0], operands[1][0])
        else:
            check(getattr(ops, name), BINARY[name], *operands)


@pytest.mark.parametrize("name", UNARY)
def test_unary_ops_take_every_dtype_and_shape(name):
    for dtype, shape in itertools.product(DTYPES, [(), (0, 3), (67,), (3, 1, 5)]):
        check(getattr(ops, name), UNARY[name], sample(shape, dtype))


@pytest.mark.parametrize("apply", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_python_numbers_are_weak_and_numpys_are_strong(apply):
    numbers = [True, 3, 0.5, np.float64(0.5), np.int32(3), np.ones(4, np.float32)]
    for dtype, number in itertools.product(DTYPES, numbers):
        check(apply, apply, sample(4, dtype), (number, number))
        check(apply, apply, (number, number), sample(4, dtype))


@pytest.mark.parametrize("apply", [operator.iadd, operator.isub, operator.imul, operator.itruediv])
def test_in_place_ops_follow_the_same_kind_rule(apply):
    plain = [dtype for dtype in DTYPES if dtype is not devhal.bfloat16]
    for a, b in itertools.product(plain, plain):
        check(apply, apply, sample((2, 4), a), sample(4, b, seed=1))
    tensor = devhal.ones(2)
    assert apply(tensor, 2) is tensor


def test_random_shapes_broadcast_as_in_numpy():
    random = np.random.default_rng(2)
    for seed in range(300):
        full = random.choice([0, 1, 2, 3, 5], random.integers(0, 7), p=[0.03, 0.17, 0.4, 0.3, 0.1])
        shapes = [
            np.where(random.random(full.size) < 0.4, 1, full)[random.integers(0, full.size + 1) :]
            for _ in range(2)
        ]
        a, b = (sample(shape, devhal.int32, seed + i) for i, shape in enumerate(shapes))
        check(ops.sub, np.subtract, a, b)
    check(ops.sub, np.subtract, sample((2, 1) * 6, devhal.int32), sample((1, 2) * 6, devhal.int32))


@pytest.mark.parametrize("dtype", [devhal.uint8, devhal.float16, devhal.float64], ids=str)
def test_sums_cover_every_choice_of_axes(dtype):
    for shape in [(2, 3, 4, 5), (3, 1, 2, 1), (2, 0, 3, 1)]:
        x = sample(shape, dtype)
        choices = [c for n in range(5) for c in itertools.combinations(range(4), n)]
        for axis, keep in itertools.product([None, -1, *choices], [False, True]):
            options = {"axis": axis, "keepdims": keep}
            check(lambda t, o=options: ops.sum(t, **o), lambda a, o=options: np.sum(a, **o), x)


def test_long_float_sums_stay_accurate():
    assert float(ops.sum(devhal.full(3_000_000, 0.1))) == pytest.approx(300_000, rel=1e-6)
    assert float(ops.sum(devhal.ones(5000, devhal.float16))) == 5000


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 2), (2,)),
        ((3,), (3,)),
        ((3,), (4, 3, 2)),
        ((4, 2, 3), (3,)),
        ((4, 2, 3), (3, 5)),
        ((2, 3), (4, 3, 5)),
        ((2, 1, 2, 3), (4, 3, 5)),
        ((2, 4, 2, 3), (2, 1, 3, 5)),
        ((2, 0), (0, 3)),
        ((0, 2, 3), (3, 1)),
        ((130, 70), (70, 90)),
    ],
)
def test_matmul_follows_numpy_with_any_transposes(left, right):
    (a, x), (b, y) = sample(left, devhal.float32), sample(right, devhal.float32, seed=1)
    assert_holds(a @ b, x @ y)
    assert_holds(x @ b, x @ y)
    for flip_a, flip_b in itertools.product([False, True], repeat=2):
        stored_a = Tensor(x.mT) if flip_a and x.ndim > 1 else a
        stored_b = Tensor(y.mT) if flip_b and y.ndim > 1 else b
        assert_holds(ops.bmm(stored_a, stored_b, transpose_a=flip_a, transpose_b=flip_b), x @ y)


def test_casts_go_between_every_pair_of_dtypes():
    for source, target in itertools.product(DTYPES, DTYPES):
        tensor, array = sample(33, source)
        tensor, array = abs(tensor), abs(array)
        result = ops.cast(tensor, target)
        assert result.dtype is target
        assert result.native_memory() != tensor.native_memory()
        assert_holds(result, array.astype(target.name.replace("bfloat", "float")))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: x + devhal.ones(2), ValueError, r"add: shapes \(2, 3\) and \(2,\)"),
        (lambda x: x @ devhal.ones((4, 5)), ValueError, r"\(4, 5\) do not fit: 3 != 4"),
        (lambda x: ops.mm(x, Tensor(1.0)), ValueError, "a scalar is not a matrix"),
        (lambda x: x.reshape(2, 1, 3) @ devhal.ones((3, 3, 1)), ValueError, "batch axes"),
        (lambda x: x @ 2, TypeError, "a number is not a matrix"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: ops.add(x, [1]), TypeError, "b must be a Tensor or a number, not list"),
        (lambda x: ops.add(1, 2), TypeError, "a must be a Tensor"),
        (lambda x: ops.exp(np.ones(2)), TypeError, "x must be a Tensor, not numpy.ndarray"),
        (lambda x: ops.sum(x, 2), ValueError, "has no axis 2"),
        (lambda x: ops.sum(x, (0, -2)), ValueError, "named twice"),
        (lambda x: ops.cast(x, object), TypeError, "not a supported dtype"),
        (lambda x: ops.cast(x, devhal.int8) + 128, OverflowError, "128 is out of bounds for int8"),
        (lambda x: ops.cast(x, devhal.int64) * 2**64, OverflowError, "out of bounds for int64"),
        (lambda x: operator.iadd(x[0], x), ValueError, "cannot be stored in place"),
    ],
)
def test_a_bad_operand_is_named_and_nothing_changes(call, error, words):
    x = devhal.ones((2, 3))
    with pytest.raises(error, match=words):
        call(x)
    assert_holds(x, np.ones((2, 3)))


@pytest.mark.parametrize("dtype", [each for each in DTYPES if "float" in each.name])
def test_maximum_and_relu_give_the_same_zeros_and_nans_on_every_device(dtype):
    a = Tensor([0.0, -0.0, np.nan, 1.0, np.nan] * 20, dtype)
    b = Tensor([-0.0, 0.0, 1.0, np.nan, np.nan] * 20, dtype)
    assert list(map(str, ops.maximum(a, b).asnumpy())) == (["-0.0", "0.0"] + ["nan"] * 3) * 20
    assert list(map(str, ops.relu(a).asnumpy())) == ["0.0", "0.0", "nan", "1.0", "nan"] * 20
