"""Helpers for the tests of the OpenCL driver."""

import ctypes
import os

import numpy as np
import pyopencl as cl

import devhal
from devhal import ops
from support import run_python

STRICT = os.environ["DEVHAL_TEST_STRICT_OPENCL"]


def run_strictly(code, **variables):
    """Runs a program on PoCL as tests/standins/opencl disguises it. `layer` is that library."""
    imports = (
        "import ctypes, devhal, numpy as np, pytest, sys\n"
        f"sys.path[:0] = {[os.path.dirname(__file__), os.path.dirname(__file__) + '/../..']}\n"
        f"layer = ctypes.CDLL({STRICT!r})\n"
    )
    variables.setdefault("DEVHAL_CLBLAST", "none")
    return run_python(code, imports=imports, OPENCL_LAYERS=STRICT, **variables)


def queue_of(stream):
    return cl.CommandQueue.from_int_ptr(stream.native_handle)


class NativeGate:
    """Holds a queue inside OpenCL, where devhal cannot see why, until its `with` block ends."""

    def __init__(self, queue):
        self.event = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, wait_for=[self.event])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.event.set_status(cl.command_execution_status.COMPLETE)


class Managed(ctypes.Structure):
    """DLPack's DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("place", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("element", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


_new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_lent = []  # They have no deleter, so they stay for good.


def capsule_of(buffer, shape, offset=0, strides=None):
    """Lends int32 elements of a PyOpenCL buffer, or of any number, on opencl:0."""
    managed = Managed(getattr(buffer, "int_ptr", buffer), (4, 0), len(shape), (0, 32, 1, 0))
    managed.shape = (ctypes.c_int64 * len(shape))(*shape)
    if strides:
        managed.strides = (ctypes.c_int64 * len(shape))(*strides)
    managed.byte_offset = offset
    _lent.append((managed, buffer))
    return _new_capsule(ctypes.addressof(managed), b"dltensor", None)


def contents_of(capsule):
    return Managed.from_address(_capsule_pointer(capsule, b"dltensor"))


def whole_numbers(shape, dtype, seed=0):
    """Values whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def check_work_that_spans_many_groups():
    """Sizes at which kernels split their work, with ragged ends, in slices of larger tensors."""

    def both(shape, dtype, seed=0):
        array = whole_numbers((shape[0] + 1, *shape[1:]), dtype, seed)
        return array[1:], devhal.Tensor(array)[1:]

    def same(tensor, array):
        np.testing.assert_array_equal(tensor.asnumpy(), array)

    for left, right in [
        ((100_003,), (100_003,)),
        ((20_011, 3), (3,)),
        ((7, 1, 5003), (1, 3, 1)),
        ((2, 1) * 6, (1, 3) * 6),
    ]:
        (a, x), (b, y) = both(left, np.float32), both(right, np.float32, 1)
        same(x - y, a - b)
    for dtype in (np.float32, np.int8):
        for shape in [(1, 300_007, 1), (3, 70_001, 1), (5003, 3, 1), (2, 5003, 37), (1, 9001, 3)]:
            a, x = both(shape, dtype)
            same(ops.sum(x, axis=1), a.sum(axis=1))
    for m, k, n in [(70, 131, 67), (133, 1001, 1), (2, 301, 70), (1, 1, 99)]:
        for flip_a, flip_b in [(False, False), (False, True), (True, False), (True, True)]:
            a, x = both((2, k, m) if flip_a else (2, m, k), np.float32)
            b, y = both((1, n, k) if flip_b else (1, k, n), np.float32, 1)
            product = ops.matmul(x, y, transpose_a=flip_a, transpose_b=flip_b)
            same(product, (a.mT if flip_a else a) @ (b.mT if flip_b else b))
