"""Choosing devices, and asking what they are."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import NamedTuple, TypeGuard

from devhal import _core
from devhal._core import Context


class CurrentDevice(NamedTuple):
    """What `get_current_device` returns: a `device_target`, such as "GPU", and a `device_id`."""

    device_target: str
    device_id: int


@dataclass(frozen=True, repr=False)
class DeviceProperties:
    """What a device is. Sizes are bytes, and a field with no meaning for the device is 0.

    `name` is the driver's name for it, and `major` and `minor` are CUDA's compute capability.
    `is_multi_gpu_board` is 1 if it shares a board, and `is_integrated` if it uses the host's
    memory. `multi_processor_count` counts its compute units, or on CPU the cores that this process
    may use. `warp_size` is the number of threads that run in step. Of its `total_memory`,
    `free_memory` is 0 until the device has been opened.
    """

    name: str
    major: int
    minor: int
    is_multi_gpu_board: int
    is_integrated: int
    multi_processor_count: int
    total_memory: int
    warp_size: int
    free_memory: int

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (
            f"{name}={value >> 20}MB" if name.endswith("_memory") else f"{name}={value!r}"
            for name, value in values
        )
        return f"DeviceProperties({', '.join(shown)})"


def resolve(
    call: str, device_target: Context | str | None, device: Context | str | None = None
) -> Context:
    """The device that MindSpore's `device_target` and our `device` name; else the current one.

    A target, such as "GPU", leaves the id to the current device if that is of the target. Any
    other name means what it does as `device`.
    """
    chosen = _core.as_device(call, device)
    if device_target is None:
        return chosen
    named = _core.from_target(call, device_target)
    target = _core.target_of(named)
    if device is not None:
        if _core.target_of(chosen) != target:
            raise ValueError(f"{call}: device {chosen} is not of the target {target!r}")
        if _core.has_id(device_target) and chosen != named:
            raise ValueError(f"{call}: {named} and {chosen} disagree; name the device once")
    elif device_target != target:
        return named
    elif _core.target_of(chosen) != target:
        chosen = named
    _core.device_count(named)  # Raises if the target is not available.
    return chosen


def properties_of(device: Context) -> _core.Properties:
    """Every id names a CPU device, though only the first is counted."""
    return _core.properties(cpu() if _core.target_of(device) == "CPU" else device)


def _names_a_device(value: object) -> TypeGuard[Context | str]:
    """Whether what is in the place of an id is meant as a device. "0" is a mistaken id."""
    return isinstance(value, Context) or (isinstance(value, str) and value.strip()[:1].isalpha())


def numbered(
    call: str, device_id: int | Context | str, device_target: Context | str | None
) -> Context:
    """The device of MindSpore's pair of an id and a target. The id may name a whole device."""
    if _names_a_device(device_id):
        return resolve(call, device_target, device_id)
    if device_id is None:
        raise TypeError(f"{call}: device_id must be an int, not None")
    if device_target is None:
        device_target = get_current_device().device_target
    device = _core.from_target(call, device_target, device_id)
    _core.properties(device)  # Raises unless the id is below the count.
    return device


def _named(call: str, device_target: object) -> Context:
    if not isinstance(device_target, (Context, str)):  # MindSpore raises ValueError for any type.
        raise ValueError(f"{call}: {device_target!r} is not a device target, such as 'CPU'")
    return _core.from_target(call, device_target)


def set_device(device_target: Context | str, device_id: int | None = None) -> None:
    """Set the default device of the process, which every thread sees. It opens nothing.

    It takes a target and an id, as in `set_device("GPU", 1)`, or whatever `device=` takes.
    """
    _core.set_device(_core.from_target("set_device", device_target, device_id))


def get_current_device() -> CurrentDevice:
    """The target and id of the current device."""
    device = _core.current_context()
    return CurrentDevice(_core.target_of(device), device.device_id)


def is_available(device_target: Context | str) -> bool:
    """Whether the target's driver sees a device, or the one that is named. It opens nothing."""
    device = _named("is_available", device_target)
    if not _core.is_available(device):
        return False
    return _core.target_of(device) == "CPU" or device.device_id < _core.device_count(device)


def is_initialized(device_target: Context | str) -> bool:
    """Whether a tensor or a stream has opened a device of the target, or the one that is named."""
    device = _named("is_initialized", device_target)
    return _is_open(device) if _core.has_id(device_target) else _core.is_initialized(device)


def _is_open(device: Context) -> bool:
    return _core.memory_stats(device).page_size != 0


def device_count(device_target: Context | str | None = None) -> int:
    """The number of devices of a target. Raises ValueError, with the reason, if it has none.

    The count for "CPU" is 1, though every `cpu(k)` can be used.
    """
    return _core.device_count(resolve("device_count", device_target))


def get_arch_list(device_target: Context | str | None = None) -> str | None:
    """The architectures that the target's kernels support, between spaces; None if it has none."""
    return " ".join(_core.arch_list(resolve("get_arch_list", device_target))) or None


def get_device_name(
    device_id: int | Context | str, device_target: Context | str | None = None
) -> str:
    """A device's name."""
    return properties_of(numbered("get_device_name", device_id, device_target)).name


def get_device_capability(
    device_id: int | Context | str, device_target: Context | str | None = None
) -> tuple[int, int] | None:
    """A GPU's compute capability, as (major, minor). None for other devices."""
    found = properties_of(numbered("get_device_capability", device_id, device_target))
    return (found.major, found.minor) if found.major else None


def get_device_properties(
    device_id: int | Context | str, device_target: Context | str | None = None
) -> DeviceProperties:
    """A device's name, compute capability, memory and other properties."""
    device = numbered("get_device_properties", device_id, device_target)
    found = properties_of(device)
    free, total = _core.memory_info(device) if _is_open(device) else (0, 0)
    return DeviceProperties(
        name=found.name,
        major=found.major,
        minor=found.minor,
        is_multi_gpu_board=int(found.is_multi_gpu_board),
        is_integrated=int(found.is_integrated),
        multi_processor_count=found.multi_processor_count,
        total_memory=found.total_memory or total,
        warp_size=found.warp_size,
        free_memory=free,
    )


def num_gpus() -> int:
    """The number of CUDA devices; 0 if there is no driver."""
    return device_count("GPU") if is_available("GPU") else 0


def cpu(device_id: int = 0) -> Context:
    """A CPU device. Each id is a logical device, with its own streams and statistics."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Host memory that accelerators copy to and from without blocking. Its ops run on cpu(0).

    With no accelerator, it is ordinary memory.
    """
    return Context("cpu_pinned", device_id)


def cpu_shared(device_id: int = 0) -> Context:
    """Host memory that other processes can map. Its ops run on cpu(0)."""
    return Context("cpu_shared", device_id)


def gpu(device_id: int = 0) -> Context:
    """A CUDA device."""
    return Context("gpu", device_id)


def ascend(device_id: int = 0) -> Context:
    """An Ascend device."""
    return Context("ascend", device_id)


def opencl(device_id: int = 0) -> Context:
    """An OpenCL device."""
    return Context("opencl", device_id)
