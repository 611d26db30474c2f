"""Chooses the frame of a stack that a block is charged to."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable
from operator import attrgetter
from typing import Any, NamedTuple

_LONGEST_NAME = 500
_FRAMEWORK = re.compile(r"(^|/)(torch|torch_npu|torchinductor_[^/]*|mindspore|numpy|devhal)/")
_INSTALLED = re.compile(r"(^|/)(site|dist)-packages/")
_STANDARD = re.compile(r"/lib(64)?/python3\.[0-9]+t?/")
_WINDOWS_LIB = re.compile(r"(?:[a-z]:|/)(?:/.*)?/lib/(.*)", re.IGNORECASE)
_PYTHON = re.compile(r"\.py$|^<(stdin|string|i?python-input)")
# The ranks of frames, from the one that tells the user most.
_USER, _PACKAGE, _OPERATOR, _RUNTIME, _NOTHING = range(5)


class Frame(NamedTuple):
    rank: int = _NOTHING
    file: str = ""
    line: int = 0
    function: str = ""


@functools.lru_cache(4096)
def _rank(file: str) -> int:
    if not _PYTHON.search(file):
        return _NOTHING
    file = file.replace("\\", "/")
    if installed := _INSTALLED.search(file):
        return _RUNTIME if _FRAMEWORK.match(file[installed.end() :]) else _PACKAGE
    # PyTorch's profiler names a file by its path below the entry of `sys.path` that holds it.
    below = in_lib[1] if (in_lib := _WINDOWS_LIB.match(file)) else file
    module = below.partition("/")[0].removesuffix(".py")
    if module in sys.stdlib_module_names or _STANDARD.search(file) or _FRAMEWORK.match(file):
        return _RUNTIME
    # It may be a framework built from source, or only a folder of the user's with such a name.
    return _PACKAGE if _FRAMEWORK.search(file) else _USER


def source_line(file: str, line: int, function: str) -> Frame:
    file = file[-_LONGEST_NAME:]
    return Frame(_rank(file), file, line, function[:_LONGEST_NAME])


def operator(name: str) -> Frame:
    """Stands in where no line of the user's is known, as on the threads of a backward pass."""
    return Frame(_OPERATOR if name else _NOTHING, name[:_LONGEST_NAME])


def most_telling(innermost_first: Iterable[Frame]) -> Frame:
    return min(innermost_first, key=attrgetter("rank"), default=Frame())


class Sites:
    def __init__(self) -> None:
        self.listed: list[dict[str, Any] | None] = [None]
        self._numbers: dict[Frame, int] = {}

    def number(self, frame: Frame) -> int:
        if frame.rank == _NOTHING:
            return 0
        if frame not in self._numbers:
            self._numbers[frame] = len(self.listed)
            self.listed.append({"file": frame.file, "line": frame.line, "function": frame.function})
        return self._numbers[frame]
