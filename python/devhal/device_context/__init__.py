"""Each target's own functions, where later MindSpore keeps them."""

from devhal.device_context import ascend, cpu, gpu

__all__ = ["ascend", "cpu", "gpu"]
