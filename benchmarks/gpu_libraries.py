"""One face for devhal, PyTorch and CuPy on the first GPU."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

import devhal

Step = Callable[[], object]


class Library(Protocol):
    """Its arrays have `+` and `@`; its streams have `wait_event`."""

    def on_gpu(self, values: NDArray[Any]) -> Any: ...
    def allocator(self, size: int) -> Step: ...
    def copier(self, size: int, *, to_gpu: bool, pinned: bool) -> Step: ...
    def uploader(self, values: NDArray[Any]) -> tuple[Any, Step]: ...
    def total(self, array: Any) -> Any: ...
    def stream(self) -> Any: ...
    def using(self, stream: Any) -> Any: ...
    def event(self) -> Any: ...
    def synchronize(self) -> None: ...
    def empty_cache(self) -> None: ...


class Devhal:
    def __init__(self) -> None:
        devhal.set_device("GPU")
        self.stream, self.event = devhal.Stream, devhal.Event
        self.using = devhal.StreamCtx
        self.synchronize, self.empty_cache = devhal.synchronize, devhal.empty_cache
        self.on_gpu, self.total = devhal.Tensor, devhal.ops.sum

    def allocator(self, size: int) -> Step:
        return partial(devhal.empty, size, devhal.uint8)

    def copier(self, size: int, *, to_gpu: bool, pinned: bool) -> Step:
        host = devhal.ones(size, devhal.uint8, device="cpu_pinned" if pinned else "cpu")
        gpu = devhal.ones(size, devhal.uint8)
        return partial(gpu.copy_, host) if to_gpu else partial(host.copy_, gpu)

    def uploader(self, values: NDArray[Any]) -> tuple[Any, Step]:
        """An array on the GPU, and a step that fills it from pinned memory."""
        gpu = self.on_gpu(values)
        return gpu, partial(gpu.copy_, devhal.Tensor(values, device="cpu_pinned"))

    def peak_reserved(self) -> int:
        return devhal.max_memory_reserved()


class PyTorch:
    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")
        cuda = self.torch.cuda
        cuda.init()
        self.device = self.torch.device("cuda", 0)
        self.stream, self.event = cuda.Stream, cuda.Event
        self.using = cuda.stream
        self.synchronize, self.empty_cache = cuda.synchronize, cuda.empty_cache
        self.total = self.torch.sum

    def on_gpu(self, values: NDArray[Any]) -> Any:
        return self.torch.from_numpy(values).to(self.device)

    def allocator(self, size: int) -> Step:
        return partial(self.torch.empty, size, dtype=self.torch.uint8, device=self.device)

    def copier(self, size: int, *, to_gpu: bool, pinned: bool) -> Step:
        host = self.torch.ones(size, dtype=self.torch.uint8, pin_memory=pinned)
        gpu = host.to(self.device)
        target, source = (gpu, host) if to_gpu else (host, gpu)
        return partial(target.copy_, source, non_blocking=True)

    def uploader(self, values: NDArray[Any]) -> tuple[Any, Step]:
        gpu, host = self.on_gpu(values), self.torch.from_numpy(values).pin_memory()
        return gpu, partial(gpu.copy_, host, non_blocking=True)

    def peak_reserved(self) -> int:
        return int(self.torch.cuda.max_memory_reserved())


class CuPy:
    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")
        self.stream = partial(self.cupy.cuda.Stream, non_blocking=True)
        self.event = partial(self.cupy.cuda.Event, disable_timing=True)
        self.using = lambda stream: stream
        self.synchronize = self.cupy.cuda.Device(0).synchronize
        self.empty_cache = self.cupy.get_default_memory_pool().free_all_blocks
        self.on_gpu, self.total = self.cupy.asarray, self.cupy.sum
        self.synchronize()

    def allocator(self, size: int) -> Step:
        return partial(self.cupy.empty, size, np.uint8)

    def copier(self, size: int, *, to_gpu: bool, pinned: bool) -> Step:
        make = importlib.import_module("cupyx").empty_pinned if pinned else np.empty
        host = make(size, np.uint8)
        host[:] = 1
        gpu = self.cupy.asarray(host)
        return partial(gpu.set, host) if to_gpu else partial(gpu.get, out=host, blocking=False)

    def uploader(self, values: NDArray[Any]) -> tuple[Any, Step]:
        host = importlib.import_module("cupyx").empty_pinned(values.shape, values.dtype)
        host[...] = values
        gpu = self.on_gpu(values)
        return gpu, partial(gpu.set, host)


LIBRARIES: dict[str, Callable[[], Any]] = {"devhal": Devhal, "PyTorch": PyTorch, "CuPy": CuPy}
