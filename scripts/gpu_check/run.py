"""One step's run: its processes, each watched for a hang, and what came of them."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpu_check.host import ROOT, Host

Command = Sequence[object]
OUT_OF_TIME = "ran out of time"


@dataclass(frozen=True)
class Ended:
    problem: str | None  # Such as "crashed with SIGSEGV".
    output: str
    log: Path


@dataclass(frozen=True)
class Failure:
    name: str
    problem: str
    output: str
    log: Path


class Run:
    def __init__(self, host: Host, name: str, deadline: float) -> None:
        self.host, self.name, self.deadline = host, name, deadline
        self.failures: list[Failure] = []
        self.verdicts: list[str] = []  # One for each test: passed, failed, skipped or not run.
        self.table = ""
        self.left_out = ""  # Why this host cannot run the step.
        self.seconds = 0.0
        self._numbers = itertools.count(1)

    @property
    def passed(self) -> bool:
        return not self.failures and "not run" not in self.verdicts

    def counts(self) -> str:
        counts = Counter(self.verdicts)
        kinds = ("passed", "failed", "skipped", "not run")
        return ", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind])

    def out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline or self.host.interrupted.is_set()

    def require(self, name: str, ended: Ended) -> bool:
        """Records a process's problem, if it had one, as a failure of `name`."""
        if ended.problem:
            self.failures.append(Failure(name, ended.problem, ended.output, ended.log))
        return not ended.problem

    def execute(
        self,
        command: Command,
        *,
        slowness: float = 1,
        startup: float = 0,
        variables: Mapping[str, str] | None = None,
        stdout: Path | None = None,
    ) -> Ended:
        """Runs a command until it ends, hangs, or the step's time is up.

        It may be silent for `slowness` times the host's patience, and at first for `startup`
        seconds more. Its output goes to a new log, apart from what `stdout` takes.
        """
        words = list(map(str, command))
        log = self.host.logs / f"{self.name}-{next(self._numbers)}.txt"
        log.parent.mkdir(parents=True, exist_ok=True)
        heading = f"$ {' '.join(words)}\n".encode(errors="replace")
        log.write_bytes(heading)
        environment = {**self.host.environment, **(variables or {}), "DEVHAL_TEST_LOG": str(log)}
        with self.host.slots, log.open("ab") as errors, (stdout or log).open("ab") as output:
            if self.out_of_time():
                return Ended(OUT_OF_TIME, "", log)
            try:
                process = subprocess.Popen(
                    words,
                    cwd=ROOT,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
            except OSError as error:
                return Ended("could not start", str(error), log)
            try:
                problem = self._watch(process, log, slowness * self.host.patience, startup)
            finally:
                _stop(process)
        return Ended(problem, log.read_bytes()[len(heading) :].decode(errors="replace"), log)

    def _watch(
        self, process: subprocess.Popen[bytes], log: Path, patience: float, startup: float
    ) -> str | None:
        def progress() -> tuple[int, int]:
            # One test may compile a hundred kernels in silence, so a new kernel counts too.
            return log.stat().st_size, sum(1 for _ in self.host.kernels.glob("*"))

        first = seen = progress()
        since = time.monotonic()
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return _describe(process.wait(0.25))
            if self.out_of_time():
                return OUT_OF_TIME
            if (now := progress()) != seen:
                seen, since = now, time.monotonic()
            allowed = patience + (startup if seen[0] == first[0] else 0)
            if time.monotonic() - since > allowed:
                return f"hung for {allowed:g} s"


def _describe(status: int) -> str | None:
    if status >= 0:
        return f"exited with status {status}" if status else None
    names = {number.value: number.name for number in signal.Signals}
    return f"crashed with {names.get(-status, f'signal {-status}')}"


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Ends a process and its children. On SIGABRT, Python's faulthandler writes their stacks."""
    with contextlib.suppress(ProcessLookupError):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGABRT)
            time.sleep(0.5)
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)  # One that is stuck inside the driver may never end.
