"""The report, the archive of the logs, and the last lines that the check prints."""

from __future__ import annotations

import platform
import re
import tarfile
import textwrap
from pathlib import Path

from gpu_check.host import Host, cores
from gpu_check.run import Failure, Run

SUMMARY_CHARACTERS = 10_000  # A remote host may hand back only the end of the output.
LEAST_FOR_FAILURES = 1_500
PYTESTS_FRAME = re.compile(r'^  File ".*(/_?pytest/|/pluggy/|<frozen runpy>).*\n', re.MULTILINE)


class Report:
    def __init__(self, host: Host, path: Path, planned: list[str]) -> None:
        self.host, self.path, self.planned = host, path, planned
        self.archive = path.with_name(f"{host.target.lower()}-logs.tar.gz")
        self.runs: dict[str, Run] = {}

    def outcome(self) -> str:
        if not all(run.passed for run in self.runs.values()):
            return "FAILED"
        return "passed" if len(self.runs) == len(self.planned) else "UNFINISHED"

    def write(self) -> None:
        self.path.write_text(f"{self.summary()}\n\n{self.details(lines=200)}\n", encoding="utf-8")

    def pack_logs(self) -> None:
        with tarfile.open(self.archive, "w:gz", compresslevel=6) as archive:
            archive.add(self.host.logs, "logs")

    def details(self, lines: int, most: int | None = None) -> str:
        """The end of what each failure printed."""
        sections = []
        for step, failure in self._failures()[:most]:
            output = PYTESTS_FRAME.sub("", failure.output).strip()
            end = "\n".join(line[:500] for line in output.splitlines()[-lines:])
            sections += [f"## {_title(step, failure)}", _verbatim(end)]
        return _printable("\n\n".join(sections))

    def summary(self) -> str:
        """The verdicts, the failures' names and the tables, within SUMMARY_CHARACTERS."""
        host = self.host
        head = [f"# devhal {host.target} check: {self.outcome()}"]
        if host.on_standin:
            head.append("**This run used a stand-in driver, and no hardware.**")
        head += [
            _clip(host.description, 1_500) or f"No {host.target} device was reached.",
            f"Python {platform.python_version()}, {platform.platform()}, {cores()} cores",
            "\n".join(["| Step | Result | Seconds | Notes |", "|---|---|---|---|", *self._rows()]),
        ]
        names = "\n".join(f"- {_title(step, failure)}" for step, failure in self._failures())
        tables = "\n\n".join(_table(run) for run in self._finished() if run.table)
        room = SUMMARY_CHARACTERS - len("\n\n".join([*head, "", ""]))
        names = _clip(names, max(LEAST_FOR_FAILURES, room - len(tables)))
        parts = [*head, names, _clip(tables, room - len(names))]
        return _printable("\n\n".join(filter(None, parts)))

    def _finished(self) -> list[Run]:
        return [self.runs[name] for name in self.planned if name in self.runs]

    def _failures(self) -> list[tuple[str, Failure]]:
        return [(run.name, failure) for run in self._finished() for failure in run.failures]

    def _rows(self) -> list[str]:
        return [
            f"| {name} | {' | '.join(cells(self.runs[name]))} |"
            if name in self.runs
            else f"| {name} | not run | | |"
            for name in self.planned
        ]


def cells(run: Run) -> tuple[str, str, str]:
    """A step's result, seconds and notes."""
    result = "FAILED" if not run.passed else "left out" if run.left_out else "passed"
    missed = run.table.count("MISSED")
    notes = run.left_out or run.counts() or (f"{missed} missed" if missed else "")
    return result, f"{run.seconds:.0f}", notes


def _title(step: str, failure: Failure) -> str:
    return f"{step}: `{failure.name[:200]}` {failure.problem} ({failure.log.name})"


def _table(run: Run) -> str:
    is_markdown = "|---|" in run.table
    return f"## {run.name}\n\n{run.table if is_markdown else _verbatim(run.table)}"


def _verbatim(text: str) -> str:
    return textwrap.indent(text, "    ")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def _clip(text: str, limit: int) -> str:
    """As many whole lines as fit."""
    if len(text) <= limit:
        return text
    note = "\n({} more lines are in the logs.)"
    kept = text[: limit - len(note) - 8].rpartition("\n")[0]
    return kept + note.format(text.count("\n", len(kept)))
