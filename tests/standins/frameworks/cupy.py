"""A stand-in for CuPy, which calls an allocator as CuPy's sources do."""

from types import SimpleNamespace

__version__ = "9.8.7"


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total, limit=0):
        super().__init__(size, total, limit)


class _Memory:
    ptr = 0

    def __init__(self, size, malloc, free):
        self.free, self.device_id = free, cuda.device_id
        if size > 0:
            self.ptr = malloc(size, self.device_id)

    def __del__(self):
        if self.ptr:
            self.free(self.ptr, self.device_id)


cuda = SimpleNamespace(
    device_id=0,
    stream=0,
    get_current_stream=lambda: SimpleNamespace(ptr=cuda.stream),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    set_allocator=lambda allocator: setattr(cuda, "alloc", allocator),
    PythonFunctionAllocator=lambda malloc, free: SimpleNamespace(
        malloc=lambda size: _Memory(size, malloc, free)
    ),
)
