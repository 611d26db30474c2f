"""The functions of each kind of device, under the names of MindSpore's `device_context`."""

from devhal.device_context import ascend, cpu, gpu

__all__ = ["ascend", "cpu", "gpu"]
