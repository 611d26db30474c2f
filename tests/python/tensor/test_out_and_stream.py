"""`out=` and `stream=` on every op and maker, and NumPy's small conveniences."""

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor, ops
from support import DEVICE, HOST, OTHER, Gate, assert_holds

VALUES = np.array([[1, -2], [3, 0.5]], np.float32)
# Each gives a (2, 2) float32 result from `x`.
OPS = {
    "add": lambda x, **options: ops.add(x, x[0], **options),
    "sub": lambda x, **options: ops.sub(1, x, **options),
    "mul": lambda x, **options: ops.mul(x, VALUES, **options),
    "div": lambda x, **options: ops.div(x, 4, **options),
    "maximum": lambda x, **options: ops.maximum(x[1], x, **options),
    "neg": ops.neg,
    "abs": ops.abs,
    "exp": ops.exp,
    "relu": ops.relu,
    "sum": lambda x, **options: ops.sum(x.reshape(2, 1, 2), 1, **options),
    "matmul": lambda x, **options: ops.matmul(x, x, transpose_a=True, **options),
    "cast": lambda x, **options: ops.cast(x, devhal.float32, **options),
    "zeros": lambda x, **options: ops.zeros(x.shape, device=x.device, **options),
    "ones": lambda x, **options: ops.ones(x.shape, device=x.device, **options),
    "full": lambda x, **options: ops.full(x.shape, 2.5, device=x.device, **options),
    "zeros_like": lambda x, **options: ops.zeros_like(x, device=x.device, **options),
}
every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)


def test_the_list_has_every_op_that_writes():
    assert set(ops.__all__) - set(OPS) == {"mm", "bmm", "empty", "empty_like", "Ones"}


@every_op
def test_out_gets_the_result_even_if_it_overlaps_an_operand(op):
    expected = op(Tensor(VALUES)).asnumpy()
    for first in (0, 1, 2):
        rows = Tensor(np.concatenate([VALUES, VALUES + 9]))
        out = rows[first : first + 2]
        assert op(rows[:2], out=out) is out
        assert_holds(rows[first : first + 2], expected)


@every_op
def test_out_of_the_right_dtype_takes_no_memory(op):
    devhal.set_device("CPU")  # Other drivers may take workspaces.
    x, out = Tensor(VALUES), devhal.empty((2, 2))
    devhal.synchronize()
    devhal.reset_peak_memory_stats()
    before = devhal.memory_allocated()
    op(x, out=out)
    numpy_operand = 512 if op is OPS["mul"] else 0
    assert devhal.max_memory_allocated() == before + numpy_operand


@every_op
def test_an_out_that_does_not_fit_is_refused_and_left_alone(op):
    x = Tensor(VALUES)
    for out, words in [
        (devhal.ones((3, 2, 2)), "shape"),
        (devhal.ones(4), "shape"),
        (devhal.ones((2, 2), device=OTHER), "out is"),
    ]:
        with pytest.raises(ValueError, match=words):
            op(x, out=out)
        assert_holds(out, np.ones(out.shape))
    with pytest.raises(TypeError, match="out must be a Tensor, not numpy.ndarray"):
        op(x, out=VALUES.copy())


@pytest.mark.parametrize("name", list(OPS)[:11])
def test_out_takes_a_result_of_its_own_kind_or_a_lower_one(name):
    x, op = Tensor(VALUES), OPS[name]
    assert_holds(op(x, out=devhal.empty((2, 2), "float16")), op(x).asnumpy().astype(np.float16))
    with pytest.raises(TypeError, match="float32 cannot be stored in place in int32"):
        op(x, out=devhal.empty((2, 2), devhal.int32))


def test_a_maker_takes_its_dtype_and_device_from_out():
    out = devhal.empty(2, devhal.int8, device=OTHER)
    assert devhal.full(2, 7, out=out).tolist() == [7, 7]
    assert devhal.empty(2, out=out) is out
    for call in (devhal.ones, lambda _, *rest, **more: ops.cast(out, *rest, **more)):
        with pytest.raises(TypeError, match="float32, but that of out is int8"):
            call(2, devhal.float32, out=out)


@every_op
def test_stream_runs_the_op_there_and_leaves_the_current_one(op):
    x, stream, current = Tensor(VALUES), Stream(), devhal.current_stream()
    expected = op(x).asnumpy()
    with Gate(current):
        result = op(x, stream=stream)
        assert devhal.current_stream() == current
        with stream:  # This read would hang if the op were behind the gate.
            assert_holds(result, expected)


@every_op
def test_a_stream_of_another_device_is_refused(op):
    with pytest.raises(ValueError, match="the stream belongs to cpu:1"):
        op(Tensor(VALUES), stream=Stream(device=OTHER))
    with pytest.raises(TypeError, match="stream must be a Stream, not int"):
        op(Tensor(VALUES), stream=0)
    assert devhal.current_context() == DEVICE


def test_a_makers_device_is_by_default_its_streams():
    assert devhal.empty(2, stream=Stream(device=OTHER)).device == OTHER
    assert devhal.ones(2, device=HOST, stream=Stream(device=HOST)).device == HOST


@pytest.mark.parametrize("like", [devhal.empty_like, devhal.zeros_like])
def test_the_like_makers_follow_a_tensor_an_array_or_a_list(like):
    for made, expected in [
        (like(devhal.ones((2, 3), "int8", device=OTHER)), ((2, 3), "int8", OTHER)),
        (like(devhal.ones(2, device=OTHER), "bool", device=DEVICE), ((2,), "bool", DEVICE)),
        (like(np.ones((0, 2))), ((0, 2), "float64", DEVICE)),
        (like([[1.5]]), ((1, 1), "float32", DEVICE)),
    ]:
        assert (made.shape, made.dtype, made.device) == expected


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
def test_item_and_tolist_give_pythons_numbers_as_numpy_does(dtype):
    array = np.arange(6).reshape(3, 2, 1).astype(dtype)
    tensor = Tensor(array)
    for read in (
        lambda x: x.tolist(),
        lambda x: x[1][1].item(),
        lambda x: x[2][0][0].tolist(),
        lambda x: x.item(4),
        lambda x: x[:0].tolist(),
    ):
        assert repr(read(tensor)) == repr(read(array))
    with pytest.raises(ValueError, match="one element"):
        tensor.item()
