"""A stand-in for PyTorch, which calls an allocator as PyTorch's sources do: without the GIL.

STANDIN_C10 is the path of c10.cpp's library. With STANDIN_TORCH_CUDA it is a build for CUDA.
"""

import ctypes
import os
from types import SimpleNamespace

__version__ = "9.8.7"
version = SimpleNamespace(cuda=os.environ.get("STANDIN_TORCH_CUDA"))
variables_at_import = dict(os.environ)
c10 = ctypes.CDLL(os.environ["STANDIN_C10"])
c10.standin_call.restype = ctypes.c_uint64
c10.standin_reports.restype = ctypes.c_char_p


class OutOfMemoryError(RuntimeError):
    pass


def call(function, *arguments):
    errors = []
    note = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)(lambda *e: errors.append(e))
    address = ctypes.cast(function, ctypes.c_void_p)
    result = c10.standin_call(address, (ctypes.c_uint64 * 4)(*arguments), note)
    for kind, message in errors:
        raise (OutOfMemoryError if kind == b"OutOfMemoryError" else RuntimeError)(message.decode())
    return result


class CpuTensor:
    address = 0

    def __init__(self, nbytes):
        self.address = call(c10.standin_cpu_allocate, nbytes)

    def __del__(self, call=call, free=c10.standin_cpu_free):
        call(free, self.address)


class CudaTensor:
    address = None

    def __init__(self, nbytes, stream=0, device=0):
        cuda.initialized = True
        self.hooks, self.details = cuda.allocator.hooks, (nbytes, device, stream)
        self.address = call(self.hooks["alloc"], *self.details)

    def record_stream(self, stream):
        call(self.hooks["record_stream"], self.address, stream)

    def __del__(self, call=call):
        if self.address is not None:
            call(self.hooks["free"], self.address, *self.details)


class _PluggableAllocator:
    def __init__(self, alloc, free):
        self.hooks = {"alloc": alloc, "free": free}

    def set_record_stream_fn(self, address):
        self.hooks["record_stream"] = address

    def set_reset_fn(self, address):
        self.hooks["reset"] = address

    def set_memory_fraction_fn(self, address):
        self.hooks["memory_fraction"] = address


def _change_allocator(allocator):
    if cuda.allocator is not None:
        raise RuntimeError("the allocator is in use")
    cuda.allocator = allocator


def _set_memory_fraction(fraction, device):
    function = ctypes.CFUNCTYPE(None, ctypes.c_double, ctypes.c_int)
    function(cuda.allocator.hooks["memory_fraction"])(fraction, device)


_C = SimpleNamespace(
    _cuda_customAllocator=_PluggableAllocator, _cuda_changeCurrentAllocator=_change_allocator
)
cuda = SimpleNamespace(
    allocator=None,
    initialized=False,
    is_initialized=lambda: cuda.initialized,
    empty_cache=lambda: call(cuda.allocator.hooks["reset"]),
    set_per_process_memory_fraction=_set_memory_fraction,
    memory=SimpleNamespace(),
    _get_device_index=lambda device, optional: device or 0,
)
