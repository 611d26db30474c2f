"""A write through any route lands or raises."""

import io
import operator
import pickle

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor, ops
from processes import handle_of
from support import HOST, assert_holds, finish, start_python


def enter_access(tensor):
    with Stream(device=tensor.device).access(writes=[tensor]):
        pass


def like(tensor, value):
    return np.full(tensor.shape, value, np.float32)


# Each turns a (2, 2) tensor of fours into twos.
WRITES = {
    "copy_ a number": lambda t: t.copy_(2),
    "copy_ an array": lambda t: t.copy_(like(t, 2)),
    "copy_ a tensor": lambda t: t.copy_(devhal.full(2, 2.0)),
    "setitem": lambda t: operator.setitem(t, ..., 2),
    "+=": lambda t: operator.iadd(t, -2),
    "-=": lambda t: operator.isub(t, like(t, 2)),
    "*=": lambda t: operator.imul(t, 0.5),
    "/=": lambda t: operator.itruediv(t, 2),
    "@=": lambda t: operator.imatmul(t, devhal.full((2, 2), 0.25, t.dtype, device=t.device)),
    "//=": lambda t: operator.ifloordiv(t, like(t, 2)),
    "**=": lambda t: operator.ipow(t, np.float32(0.5)),
    "out of an op": lambda t: ops.sub(t, 2, out=t),
    "out of sum": lambda t: ops.sum(devhal.ones((2, 2, 2), device=t.device), 0, out=t),
    "out of cast": lambda t: ops.cast(Tensor(like(t, 2), device=t.device), t.dtype, out=t),
    "out of a maker": lambda t: devhal.full((2, 2), 2, out=t),
    "out of a ufunc": lambda t: np.sqrt(t, out=t),
    "second out of a ufunc": lambda t: np.divmod(like(t, 5), 3, out=(None, t)),
    "out of a reduction": lambda t: np.sum(np.ones((2, 2, 2), np.float32), 0, out=t),
    "out of clip": lambda t: np.clip(like(t, 7), 0, 2, out=t),
    "ufunc.at": lambda t: np.subtract.at(t, [0, 1], 2),
}
RAW_WRITES = {
    "launch": lambda t: Stream(device=t.device).launch(print, writes=[t]),
    "access": enter_access,
    "out of empty": lambda t: devhal.empty(t.shape, out=t),
    "a view": lambda t: t.view(devhal.uint8)[1:].reshape(-1).copy_(0),
    "a row": lambda t: next(iter(t)).copy_(0),
    "no rows": lambda t: t[:0].copy_(0),
    "asarray": lambda t: np.asarray(t).fill(0),
    "__array__": lambda t: t.__array__().fill(0),
    "DLPack": lambda t: np.from_dlpack(t).fill(0),
    "imported again": lambda t: devhal.from_dlpack(np.asarray(t), copy=False).copy_(0),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("route", WRITES)
def test_a_write_to_a_view_reaches_its_base(route, dtype):
    base = devhal.full((3, 2), 4.0, dtype, device=HOST)
    WRITES[route](base[1:])
    assert_holds(base, [[4, 4], [2, 2], [2, 2]])


@pytest.mark.parametrize("name", ["imod", "iand", "ior", "ixor", "ilshift", "irshift"])
def test_the_in_place_operators_that_numpy_computes_write_too(name):
    array, other = np.array([12, 7]), np.array([5, 2])
    tensor, update = Tensor(array), getattr(operator, name)
    assert update(tensor, other) is tensor
    assert_holds(tensor, update(array, other))


@pytest.mark.parametrize(("shape", "dtype"), [((2, 3), "float16"), ((2, 2), "float32")])
def test_a_product_of_another_shape_or_dtype_is_a_new_tensor(shape, dtype):
    tensor = alias = devhal.ones((2, 2), devhal.float16)
    tensor @= devhal.ones(shape, dtype)
    assert (tensor.shape, tensor.dtype) == (shape, dtype)
    assert_holds(alias, np.ones((2, 2)))


@pytest.fixture
def mapped(tmp_path):
    """A read-only mapping, a write to which would end the process."""
    np.full((2, 2), 4, np.float32).tofile(tmp_path / "weights")
    return np.memmap(tmp_path / "weights", np.float32, "r", shape=(2, 2))


@pytest.mark.parametrize("route", WRITES | RAW_WRITES)
def test_a_write_to_a_read_only_tensor_raises_at_the_call(route, mapped):
    tensor = devhal.from_dlpack(mapped, copy=False)
    with pytest.raises(ValueError, match="read-only"):
        (WRITES | RAW_WRITES)[route](tensor)
    assert_holds(tensor @ tensor, np.full((2, 2), 32))


def test_a_read_only_import_shares_memory_and_says_so_in_its_exports(mapped):
    tensor = devhal.from_dlpack(mapped, copy=False)
    assert (tensor.is_read_only, tensor.data_ptr()) == (True, mapped.ctypes.data)
    assert memoryview(tensor).readonly
    with pytest.raises(TypeError, match="read-write"):
        io.BytesIO(bytes(16)).readinto(tensor)
    with pytest.raises(BufferError, match="read-only.*max_version"):
        tensor.__dlpack__()
    seen, stream = [], Stream(device="cpu")
    stream.launch(lambda view: seen.append(view.sum()), reads=[tensor])
    stream.synchronize()
    assert seen == [16]


def test_copies_of_a_read_only_tensor_are_writable(mapped):
    tensor = devhal.from_dlpack(mapped, copy=False)
    for twin in (
        Tensor(tensor),
        devhal.from_dlpack(mapped),
        devhal.from_dlpack(tensor),
        devhal.from_dlpack(tensor.__dlpack__(copy=True)),
        tensor.share_memory(),
        pickle.loads(pickle.dumps(tensor, 5)),
    ):
        twin += 1
        assert_holds(twin, np.full((2, 2), 5))


def test_a_read_only_view_of_shared_memory_is_sent_as_a_copy():
    shared = devhal.ones(2, device="cpu_shared")
    array = np.asarray(shared)
    array.flags.writeable = False
    received = pickle.loads(handle_of(devhal.from_dlpack(array, copy=False)))
    received += 1
    assert_holds(shared, [1, 1])


@pytest.mark.parametrize(
    "consumer",
    [
        "io.BytesIO(bytes(12)).readinto(tensor)",
        "struct.pack_into('f', tensor, 0, 1)",
        "b''.join([tensor])",
        "bytearray(1).extend(tensor)",
        "np.frombuffer(tensor)",
        "np.asarray(tensor)",
        "memoryview(tensor)",
    ],
)
def test_ctrl_c_in_a_wait_for_a_buffer_is_raised_once_whatever_the_consumer_does(consumer):
    # The handler raises only inside the consumer, so signals can be sent until one lands there.
    process = start_python(f"""
        import io, signal, struct, threading

        def consume():
            {consumer}

        def interrupt(number, frame):
            if frame.f_code is consume.__code__ and frame.f_lasti == seen[-1]:
                seen.append(None)
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
            seen.append(frame.f_lasti)

        tensor, gate, seen = devhal.zeros(3, device="cpu"), threading.Event(), [None]
        devhal.Stream(device="cpu").launch(lambda view: gate.wait(), writes=[tensor])
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            try:
                consume()
            except TypeError:
                pass
            for _ in range(3):
                pass
        except KeyboardInterrupt:
            print("interrupted")
        gate.set()
        print(tensor.tolist())
    """)
    result = finish(process)
    assert (result.stdout, result.stderr) == ("interrupted\n[0.0, 0.0, 0.0]\n", "")
