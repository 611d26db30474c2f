"""Runs the tests of GoogleTest or pytest in several processes, and names any that hangs or crashes.

A process stops at its first failure, and a new one takes the rest of its tests. A fault ruins a
process's GPU context, so every later test in that process would fail too.
"""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from gpu_check.host import ROOT
from gpu_check.run import OUT_OF_TIME, Command, Ended, Failure, Run

STARTED = re.compile(r"\[ RUN      \] (.*)\n")
VERDICTS = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
STARTUP_SECONDS = 30


class Suite(Protocol):
    """Its processes mark the start and the verdict of each test as GoogleTest does."""

    def listing(self) -> Command: ...
    def names(self, listed: str) -> list[str]: ...
    def command(self, names: list[str]) -> Command: ...


@dataclass(frozen=True)
class GoogleTest:
    program: object
    pattern: str = "*"
    wrapper: Sequence[object] = ()

    def listing(self) -> Command:
        return [self.program, "--gtest_list_tests", f"--gtest_filter={self.pattern}"]

    def names(self, listed: str) -> list[str]:
        groups = re.findall(r"^(\S+\.)(?: .*)?\n((?:  .*\n)+)", listed, re.MULTILINE)
        names = [group + line.split()[0] for group, lines in groups for line in lines.splitlines()]
        return [name for name in names if "DISABLED_" not in name]

    def command(self, names: list[str]) -> Command:
        options = ["--gtest_fail_fast", "--gtest_color=no", f"--gtest_filter={':'.join(names)}"]
        return [*self.wrapper, self.program, *options]


@dataclass(frozen=True)
class Pytest:
    selection: Sequence[object]
    _PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "pytest_timeout", "--color=no")

    def listing(self) -> Command:
        return [*self._PYTEST, "--collect-only", *self.selection]

    def names(self, listed: str) -> list[str]:
        return re.findall(r"^\S+\.py::.*", listed.partition("\n\n")[0], re.MULTILINE)

    def command(self, names: list[str]) -> Command:
        options = ["--exitfirst", "--tb=short", "--no-summary", "--timeout=0"]
        options += ["-o", "verbosity_assertions=2"]  # All that a failed child process printed.
        return [*self._PYTEST, "-p", "gpu_check.pytest_marks", *options, *names]


def device_variables(run: Run) -> dict[str, str]:
    """What a test needs in its environment to run on the device."""
    folders = [run.host.environment.get("PYTHONPATH"), str(ROOT / "scripts")]
    return {
        "DEVHAL_TEST_DEVICE": run.host.target.lower(),
        # With CUDA's default of 8 hardware queues, a stream that a test holds could block others.
        "CUDA_DEVICE_MAX_CONNECTIONS": "32",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, folders)),
    }


def run_suite(run: Run, suite: Suite, *, batches: int | None = None, slowness: float = 1) -> None:
    """Deals the tests out to `batches` processes; by default, to as many as are worth starting."""
    listed = run.execute(suite.listing(), startup=STARTUP_SECONDS, variables=device_variables(run))
    names = suite.names(listed.output)
    if run.require("the listing of the tests", listed) and not names:
        run.failures.append(Failure("the listing of the tests", "is empty", "", listed.log))
    batches = min(batches or min(run.host.jobs, math.ceil(len(names) / 3)), len(names))

    def run_batch(left: list[str]) -> None:
        while left and not run.out_of_time():
            ended = run.execute(
                suite.command(left),
                slowness=slowness,
                startup=STARTUP_SECONDS,
                variables=device_variables(run),
            )
            if not (done := _record(run, left, ended)):
                break
            left = [name for name in left if name not in done]
        run.verdicts.extend(["not run"] * len(left))

    with ThreadPoolExecutor(run.host.jobs) as pool:
        list(pool.map(run_batch, [names[first::batches] for first in range(batches)]))


def _started(names: list[str], output: str) -> Iterator[tuple[str, str]]:
    """Each of these tests that started, with what it printed."""
    marks = [mark for mark in STARTED.finditer(output) if mark[1] in names]
    ends = [mark.start() for mark in marks[1:]] + [len(output)]
    return ((mark[1], output[mark.end() : end]) for mark, end in zip(marks, ends, strict=False))


def _record(run: Run, names: list[str], ended: Ended) -> list[str]:
    """Records what one process did. Returns the tests that need no further run."""
    done = []
    for name, output in _started(names, ended.output):
        done.append(name)
        mark = re.search(rf"\[ +({'|'.join(VERDICTS)}) +\] {re.escape(name)}", output)
        verdict = VERDICTS[mark[1]] if mark else "failed"
        run.verdicts.append(verdict)
        if verdict == "failed":
            problem = "failed" if mark else ended.problem or "ended its process"
            text = output[: mark.start()] if mark else output
            run.failures.append(Failure(name, problem, text, ended.log))
            return done
    if ended.problem != OUT_OF_TIME:
        where = f"the process, after {done[-1]}," if done else f"the process, before {names[0]},"
        run.require(where, ended)
    return done
