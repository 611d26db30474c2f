"""The program behind `make demo`."""

import re
import subprocess
import sys

import numpy as np
import pytest

from support import DEVICE, ROOT


def demo(path):
    command = [sys.executable, ROOT / "examples/pipeline.py", "--device", DEVICE.device_type, path]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    "array",
    [np.arange(120, dtype=">i2").reshape(20, 2, 3).copy("F"), np.float16(3), np.ones(5, bool)],
    ids=["swapped-fortran", "scalar", "bool"],
)
def test_the_pipeline_matches_numpy_and_reports_its_timings(array, tmp_path):
    np.save(tmp_path / "in put.npy", array)
    result = demo(tmp_path / "in put.npy")
    assert (result.returncode, result.stderr) == (0, "")
    for line in (r"compute 0 +\d+ +\d", r"overlap: .* ms", r"\| Max allocated", "matches NumPy"):
        assert re.search(f"^{line}", result.stdout, re.MULTILINE), line


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("1,2,3\n4,5,6\n"), "as a .npy file"),
        (lambda path: np.save(path, np.array([{}])), "as a .npy file"),
        (lambda path: np.save(path, np.array(["a"])), "must hold real numbers"),
        (lambda path: np.save(path, np.array([1e300])), "not finite"),
    ],
)
def test_a_bad_file_gets_one_line(write, words, tmp_path):
    write(tmp_path / "bad.npy")
    result = demo(tmp_path / "bad.npy")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert words in result.stderr
