"""`devhal run --check` and `--trace`."""

import json
import subprocess
import sys

import pytest

from support import PATIENCE

pytestmark = pytest.mark.host

RACY = """\
import devhal
x = devhal.ones(4)
with devhal.Stream(name="side"):
    print(x + 1)
"""


@pytest.fixture
def run(tmp_path):
    def run(program, *flags):
        (tmp_path / "script.py").write_text(program)
        command = [sys.executable, "-m", "devhal", "run", *flags, "script.py"]
        options = {"capture_output": True, "text": True, "timeout": PATIENCE}
        return subprocess.run(command, cwd=tmp_path, **options)

    return run


def names_in(path):
    return {event["name"] for event in json.loads(path.read_text())["traceEvents"]}


def test_check_fails_a_program_that_lacks_a_wait(run):
    assert run(RACY).stdout == "[2. 2. 2. 2.]\n"
    result = run(RACY, "--check")
    assert (result.returncode, result.stdout) == (1, "")
    for part in ("devhal.RaceError: race on", "script.py:2 in <module>", "script.py:4 in <module>"):
        assert part in result.stderr


def test_check_reaches_the_programs_children(run):
    program = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {RACY!r}])"
    assert "RaceError" in run(program, "--check").stderr


def test_trace_writes_the_timeline_with_the_last_work_and_prints_its_summary(run, tmp_path):
    last = "import time; devhal.Stream().launch(time.sleep, args=[0.05])"
    result = run(RACY + last, "--trace", "run.json")
    assert (result.returncode, result.stdout) == (0, "[2. 2. 2. 2.]\n")
    assert "stream 1 'side' of cpu:0" in result.stderr
    assert "_core" not in result.stderr  # The wait at the end has no line of the program's.
    assert result.stderr.endswith("devhal run: wrote a timeline; open run.json in Perfetto\n")
    assert {"full", "add", "launch sleep"} <= names_in(tmp_path / "run.json")


def test_the_timelines_limit_can_be_set(run):
    result = run(RACY + "for _ in range(999): x + x", "--trace=run.json", "--trace-limit=4KiB")
    assert "the limit of 4.00 KiB was reached" in result.stderr


def test_a_program_that_fails_leaves_its_timeline_without_waiting(run, tmp_path):
    stuck = "import threading; devhal.Stream().launch(threading.Event().wait); 1 / 0"
    result = run(RACY + stuck, "--trace", "run.json")
    assert result.returncode == 1
    assert "unfinished work of 1 stream" in result.stderr
    assert "add" in names_in(tmp_path / "run.json")


def test_a_timeline_that_could_not_be_written_is_refused_before_the_program_runs(run):
    result = run("print('ran')", "--trace", "no/run.json")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        "devhal run: trace: cannot write 'no/run.json': No such file or directory\n"
    )
