"""A pytest plugin that marks the start and the verdict of each test as GoogleTest does."""

from __future__ import annotations

from typing import Any

_reports: list[Any] = []


def pytest_runtest_logstart(nodeid: str) -> None:
    _reports.clear()
    print(f"\n[ RUN      ] {nodeid}", flush=True)


def pytest_runtest_logreport(report: Any) -> None:
    _reports.append(report)
    if report.failed or report.skipped:
        print(f"\n{report.capstdout}{report.capstderr}{report.longreprtext}", flush=True)


def pytest_runtest_logfinish(nodeid: str) -> None:
    outcomes = {report.outcome for report in _reports}
    verdict = "FAILED" if "failed" in outcomes else "SKIPPED" if "skipped" in outcomes else "OK"
    seconds = sum(report.duration for report in _reports)
    print(f"\n[ {verdict:>8} ] {nodeid} ({seconds * 1000:.0f} ms)", flush=True)
