"""The devices of the CPU target."""

from devhal.device_context._target import Target

__all__ = ["device_count", "is_available"]

is_available = Target("CPU").is_available
device_count = Target("CPU").device_count
