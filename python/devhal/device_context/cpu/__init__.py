"""The CPU target."""

from devhal.device_context.cpu import device, op_tuning
from devhal.device_context.cpu.device import device_count, is_available
from devhal.device_context.cpu.op_tuning import threads_num

__all__ = ["device", "device_count", "is_available", "op_tuning", "threads_num"]
