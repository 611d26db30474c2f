"""The devices of the GPU target."""

from devhal.device_context._target import Target

__all__ = ["device_count", "is_available"]

is_available = Target("GPU").is_available
device_count = Target("GPU").device_count
