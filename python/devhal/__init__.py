"""A device runtime: devices, asynchronous streams, events, a memory pool and tensors."""

from devhal import _exit, context, device_context, hal, ops, runtime
from devhal._core import __version__, Context, DType, DeviceError, Event, OutOfMemoryError, Stream, Tensor, bfloat16, bool_, current_context, empty, float16, float32, float64, full, int8, int32, int64, ones, uint8, zeros
from devhal._devices import device_count, get_arch_list, get_device_capability, get_device_name, get_device_properties, is_available, is_initialized, ascend, cpu, cpu_pinned, cpu_shared, get_current_device, gpu, num_gpus, opencl, set_device
from devhal._memory import empty_cache, max_memory_allocated, max_memory_reserved, memory_allocated, memory_reserved, memory_stats, memory_summary, reset_max_memory_allocated, reset_max_memory_reserved, reset_peak_memory_stats, gpu_memory_info, memory_info
from devhal._settings import configure
from devhal._streams import StreamCtx, current_stream, default_stream, set_cur_stream, synchronize

__all__ = ["Context", "DType", "DeviceError", "Event", "OutOfMemoryError", "Stream", "StreamCtx", "Tensor", "__version__", "ascend", "bfloat16", "bool_", "configure", "context", "cpu", "cpu_pinned", "cpu_shared", "current_context", "current_stream", "default_stream", "device_context", "device_count", "empty", "empty_cache", "float16", "float32", "float64", "full", "get_arch_list", "get_current_device", "get_device_capability", "get_device_name", "get_device_properties", "gpu", "gpu_memory_info", "hal", "int32", "int64", "int8", "is_available", "is_initialized", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_info", "memory_reserved", "memory_stats", "memory_summary", "num_gpus", "ones", "opencl", "ops", "reset_max_memory_allocated", "reset_max_memory_reserved", "reset_peak_memory_stats", "runtime", "set_cur_stream", "set_device", "synchronize", "uint8", "zeros"]

_exit.install()
