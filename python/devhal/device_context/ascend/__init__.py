"""The Ascend target."""

from devhal.device_context._target import Target
from devhal.device_context.ascend import op_debug

__all__ = ["device_count", "is_available", "op_debug"]

is_available = Target("Ascend").is_available
device_count = Target("Ascend").device_count
