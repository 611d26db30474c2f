"""The GPU target."""

from devhal.device_context.gpu import device, op_precision
from devhal.device_context.gpu.device import device_count, is_available
from devhal.device_context.gpu.op_precision import matmul_allow_tf32

__all__ = ["device", "device_count", "is_available", "matmul_allow_tf32", "op_precision"]
