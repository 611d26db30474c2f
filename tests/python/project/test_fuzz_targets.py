"""A short, seeded pass of the fuzz targets that are written in Python."""

import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.host


@pytest.mark.parametrize("target", ["aclinit", "pickles", "dumps", "snapshots", "recordings"])
def test_damaged_input_is_taken_or_refused_in_one_line(target):
    command = [sys.executable, ROOT / "tests/fuzz/run.py", "--seeded", target]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
