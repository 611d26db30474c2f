"""Runs a Python program in fresh processes, under each of several allocators."""

from __future__ import annotations

import ctypes.util
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from library_settings import default_environment

# The time is the program's own, after the imports. The peak is the whole process's resident size.
TIMED = """
import resource, runpy, sys, time
{prelude}
before, start = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
runpy.run_path(sys.argv[1])
seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
print(seconds, after.ru_maxrss / 1024, after.ru_stime - before.ru_stime)
"""


@dataclass(frozen=True)
class Allocator:
    """How a process comes to use it."""

    prelude: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Figures:
    seconds: float
    mebibytes: float
    system_seconds: float


def preloaded(library: str) -> Allocator:
    """A replacement for malloc, such as "jemalloc"."""
    if (found := ctypes.util.find_library(library)) is None:
        sys.exit(f"lib{library} is not installed")
    return Allocator(variables={"LD_PRELOAD": found})


def measure(
    python: str, imports: str, program: Path, allocators: Mapping[str, Allocator], rounds: int
) -> dict[str, Figures]:
    """Each allocator's medians, from interleaved runs. All must print the same result."""
    runs: dict[str, list[list[str]]] = {name: [] for name in allocators}
    for turn in range(rounds):
        names = list(allocators)
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            code = TIMED.format(prelude=f"{imports}\n{allocators[name].prelude}")
            variables = {**default_environment(), **allocators[name].variables}
            command = [python, "-c", code, str(program)]
            runs[name].append(subprocess.check_output(command, env=variables, text=True).split())
    if len({run[0] for found in runs.values() for run in found}) != 1:
        sys.exit(f"{program.stem}: the results differ: {runs}")
    return {
        name: Figures(*(median(float(run[column]) for run in found) for column in (1, 2, 3)))
        for name, found in runs.items()
    }
