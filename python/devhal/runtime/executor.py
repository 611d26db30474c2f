"""When work runs, and on which cores."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Literal

from devhal import _core
from devhal._settings import configure

__all__ = ["launch_blocking", "set_cpu_affinity"]

_unbound_cores: list[int] = []  # The main thread's cores from before `set_cpu_affinity` bound it.


def launch_blocking() -> None:
    """Make each op, copy and launched function complete before its call returns.

    An error then comes from its own line. `configure(launch_blocking=False)` ends this.
    """
    configure(launch_blocking=True)


def _share_of(cores: list[int]) -> list[int]:
    """The current device's part, when the devices of its target divide the cores equally."""
    device = _core.current_context()
    count = _core.device_count(device)
    begin, end = (len(cores) * (device.device_id % count + step) // count for step in (0, 1))
    return cores[begin : max(end, begin + 1)]


def _listed(ranges: object) -> list[int]:
    if not isinstance(ranges, (list, tuple)) or not all(isinstance(each, str) for each in ranges):
        raise TypeError(
            "set_cpu_affinity: affinity_cpu_list must be a list such as ['0-3', '8-11']"
        )
    return _core.parse_cores(",".join(ranges)) if ranges else []


def _by_module(cores: list[int], positions: object) -> dict[str, list[int]]:
    if not isinstance(positions, Mapping):
        raise TypeError("set_cpu_affinity: module_to_cpu_dict must be a dict such as {'main': [0]}")
    chosen = {"main": cores, "runtime": cores}
    for module, indices in positions.items():
        if not isinstance(module, str) or not isinstance(indices, (list, tuple)):
            raise TypeError("set_cpu_affinity: module_to_cpu_dict must map names to lists")
        if module not in chosen:
            raise ValueError(
                f"set_cpu_affinity: devhal has no {module!r:.80} threads; use 'main' or 'runtime'"
            )
        if not indices or not all(type(at) is int and 0 <= at < len(cores) for at in indices):
            raise ValueError(
                f"set_cpu_affinity: {module!r} needs positions in the list of cores, from 0 to "
                f"{len(cores) - 1}, not {indices!r:.80}"
            )
        chosen[module] = [cores[at] for at in indices]
    return chosen


def set_cpu_affinity(
    enable_affinity: bool,
    affinity_cpu_list: Sequence[str] | None = None,
    module_to_cpu_dict: Mapping[Literal["main", "runtime"], Sequence[int]] | None = None,
    bind_file: None = None,
) -> None:
    """Bind the main thread and devhal's own threads to cores. A call that raises changes nothing.

    Args:
        enable_affinity: False undoes an earlier call.
        affinity_cpu_list: Ranges such as ["0-3", "8-11"]. By default, the current device's equal
            share of the process's cores.
        module_to_cpu_dict: Positions in that list for "main", the main thread, and for "runtime",
            the streams' threads and compute workers. One that is left out gets the whole list.
        bind_file: Only None. Such files belong to MindSpore's launcher.

    Raises:
        RuntimeError: A core is not available to this process.
    """
    if not isinstance(enable_affinity, bool):
        kind = type(enable_affinity).__name__
        raise TypeError(f"set_cpu_affinity: enable_affinity must be a bool, not {kind}")
    if bind_file is not None:
        raise ValueError("set_cpu_affinity: bind_file has no counterpart; give affinity_cpu_list")
    if not enable_affinity:
        if _unbound_cores:
            os.sched_setaffinity(os.getpid(), _unbound_cores)
            _unbound_cores.clear()
            configure(cpu_affinity=None)
        return
    unbound = _unbound_cores or sorted(os.sched_getaffinity(os.getpid()))
    cores = _listed([] if affinity_cpu_list is None else affinity_cpu_list) or _share_of(unbound)
    chosen = _by_module(cores, {} if module_to_cpu_dict is None else module_to_cpu_dict)
    try:
        configure(cpu_affinity=cores)  # This checks the main thread's cores too.
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    configure(cpu_affinity=chosen["runtime"])
    os.sched_setaffinity(os.getpid(), chosen["main"])
    _unbound_cores[:] = unbound
