"""The devices of the Ascend target."""

from devhal.device_context._target import Target

__all__ = ["device_count", "is_available"]

is_available = Target("Ascend").is_available
device_count = Target("Ascend").device_count
