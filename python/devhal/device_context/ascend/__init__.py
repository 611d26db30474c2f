"""The Ascend target."""

from devhal.device_context.ascend import device, op_debug, op_precision
from devhal.device_context.ascend.device import device_count, is_available
from devhal.device_context.ascend.op_debug import aclinit_config
from devhal.device_context.ascend.op_precision import matmul_allow_hf32

__all__ = [
    "aclinit_config",
    "device",
    "device_count",
    "is_available",
    "matmul_allow_hf32",
    "op_debug",
    "op_precision",
]
