"""Our pools under PyTorch and CuPy."""

from __future__ import annotations

import importlib
import threading
from types import ModuleType
from typing import Any, Literal

from devhal import _core, _memory
from devhal._devices import gpu

_lock = threading.Lock()
_installed: set[str] = set()


def install_allocator(library: Literal["torch", "cupy"]) -> None:
    """Have PyTorch or CuPy take its memory from devhal's pools, in the whole process, from now on.

    It imports the library. Tensors and arrays that exist already keep their memory, and a second
    call does nothing. PyTorch must not have used CUDA yet. Its CPU tensors of under 1 KiB stay with
    its own allocator.

    When memory runs out, PyTorch raises `torch.OutOfMemoryError` (before 2.5, only named
    `torch.cuda.OutOfMemoryError`; under TorchScript, a plain RuntimeError), and CuPy raises
    `cupy.cuda.memory.OutOfMemoryError`. Before that, a PyTorch allocation waits up to 5 s for a
    garbage collection. During a CUDA graph's capture, an allocation raises RuntimeError in PyTorch
    and DeviceError in CuPy.

    Raises:
        RuntimeError: The installed version cannot be served. Nothing has changed.
    """
    if not isinstance(library, str):
        raise TypeError(f"install_allocator: library must be a str, not {type(library).__name__}")
    if library not in _SERVERS:
        raise ValueError(f"install_allocator: {library!r:.80} is not 'torch' or 'cupy'")
    module = importlib.import_module(library)
    with _lock:
        if library in _installed:
            return
        try:
            _SERVERS[library](module)
        except (AttributeError, ValueError) as error:
            version = getattr(module, "__version__", "of an unknown version")
            raise RuntimeError(
                f"devhal {_core.__version__} cannot serve {library} {version}: {error}"
            ) from None
        _installed.add(library)


def _serve_torch(torch: ModuleType) -> None:
    try:
        _core.check_torch()
    except ValueError as error:
        raise ValueError(f"{error} (versions 2.3 to 2.16 are known to fit)") from None
    if torch.version.cuda is not None:
        _serve_torch_cuda(torch)
    _core.serve_torch_cpu()


def _serve_torch_cuda(torch: ModuleType) -> None:
    if torch.cuda.is_initialized():
        raise ValueError("it has used CUDA already; call install_allocator before that")
    ours = _core.torch_cuda_functions()
    allocator = torch._C._cuda_customAllocator(ours["alloc"], ours["free"])
    allocator.set_record_stream_fn(ours["record_stream"])
    allocator.set_reset_fn(ours["reset"])
    allocator.set_memory_fraction_fn(ours["memory_fraction"])
    try:
        torch._C._cuda_changeCurrentAllocator(allocator)
    except RuntimeError:
        raise ValueError("something else has replaced its CUDA allocator") from None
    # PyTorch has no hook for these, and would raise in each.
    torch._C._cuda_memoryStats = _torch_stats
    torch._C._cuda_resetPeakMemoryStats = lambda id: _memory.reset_peak_memory_stats(gpu(id))
    torch._C._cuda_resetAccumulatedMemoryStats = lambda id: None
    torch.cuda.memory_summary = torch.cuda.memory.memory_summary = (
        lambda device=None, abbreviated=False: _memory.memory_summary(
            gpu(torch.cuda._get_device_index(device, optional=True))
        )
    )


def _torch_stats(device_id: int) -> dict[str, Any]:
    stats = _core.memory_stats(gpu(device_id))
    return {
        "allocated_bytes": {"all": {"current": stats.allocated, "peak": stats.peak_allocated}},
        "reserved_bytes": {"all": {"current": stats.reserved, "peak": stats.peak_reserved}},
    }


def _serve_cupy(cupy: ModuleType) -> None:
    current_stream, out_of_memory = cupy.cuda.get_current_stream, cupy.cuda.memory.OutOfMemoryError

    def allocate(nbytes: int, device_id: int) -> int:
        try:
            return _core.gpu_allocate(nbytes, device_id, current_stream().ptr)
        except _core.OutOfMemoryError as error:
            stats = _core.memory_stats(gpu(device_id))
            raise out_of_memory(nbytes, stats.reserved, stats.limit) from error

    cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(allocate, _core.gpu_free).malloc)


_SERVERS = {"torch": _serve_torch, "cupy": _serve_cupy}
