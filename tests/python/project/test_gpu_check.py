"""How `make gpu-check` runs tests and reports them. `make gpu-rehearsal` tries the whole of it."""

import subprocess
import sys
import time

import pytest

from gpu_check.host import Host
from gpu_check.report import Report
from gpu_check.run import Failure, Run
from gpu_check.suites import Pytest, run_suite
from support import PATIENCE, ROOT

pytestmark = pytest.mark.host

PLANTED = """
import ctypes, os, pytest

def test_hangs_with_the_gil():
    ctypes.PyDLL(None).pause()

def test_crashes():
    ctypes.string_at(0)

def test_exits():
    os._exit(0)

def test_ruins_its_process():
    os.environ["RUINED"] = "1"
    assert 1 + 1 == 3

@pytest.mark.parametrize("word", ["a b", "[c]::d"])
def test_passes(word):
    assert "RUINED" not in os.environ

def test_skips():
    pytest.skip()
"""


@pytest.fixture
def host(tmp_path):
    return Host("CPU", tmp_path, tmp_path, tmp_path, patience=3, jobs=1)


def test_a_hang_or_a_crash_names_its_test_and_the_other_tests_still_run(host, tmp_path):
    (tmp_path / "test_planted.py").write_text(PLANTED)
    (tmp_path / "pytest.ini").touch()

    class Planted(Pytest):
        def command(self, names):
            return ["env", "-C", tmp_path, *super().command(names)]

        def listing(self):
            return ["env", "-C", tmp_path, *super().listing()]

    run = Run(host, "planted", time.monotonic() + PATIENCE)
    run_suite(run, Planted([]))
    assert [(f.name.partition("::")[2], f.problem) for f in run.failures] == [
        ("test_hangs_with_the_gil", "hung for 3 s"),
        ("test_crashes", "crashed with SIGSEGV"),
        ("test_exits", "ended its process"),
        ("test_ruins_its_process", "failed"),
    ]
    assert "line 5 in test_hangs_with_the_gil" in run.failures[0].output
    assert "assert (1 + 1) == 3" in run.failures[3].output
    assert run.counts() == "2 passed, 4 failed, 1 skipped"


def test_many_long_failures_leave_the_tables_in_a_short_summary(host, tmp_path):
    report = Report(host, tmp_path / "report.md", ["tests", "speed", "late"])
    tests, speed = Run(host, "tests", 0), Run(host, "speed", 0)
    tests.failures = [Failure(f"\x1b{i}", "failed", "x" * 9999, tmp_path) for i in range(900)]
    speed.table = "| Work |\n|---|\n" + "| a row |\n" * 500 + "| MISSED |"
    report.runs = {"tests": tests, "speed": speed}
    summary = report.summary()
    assert len(summary) <= 10_000
    assert summary.startswith("# devhal CPU check: FAILED")
    assert summary.endswith(speed.table)
    for words in ("`?0` failed", "more lines", "| speed | passed | 0 | 1 missed", "late | not run"):
        assert words in summary


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--steps", "speed,sped"], "no step 'sped'; choose from conformance speed"),
        (["--target", "Ascend", "--steps", "speed"], "no step 'speed'"),
        (["--output", "/dev/null/folder"], "cannot write the report"),
        (["--seconds", "nan"], "not a time above 0"),
    ],
)
def test_a_bad_option_is_refused_before_the_build(options, words):
    command = [sys.executable, ROOT / "scripts/gpu-check", *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 2
    assert words in result.stderr
