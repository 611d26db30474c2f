"""Free-threaded Python runs devhal with the GIL on. `make test-free-threaded` runs this."""

import os
import subprocess
import sys

from support import PATIENCE

PROGRAM = """
import sys
from concurrent.futures import ThreadPoolExecutor
assert not sys._is_gil_enabled()
import devhal

def count(n):
    with devhal.Stream() as stream:
        total = devhal.zeros(4)
        for _ in range(1000):
            total += n
            stream.launch(lambda view: view.__iadd__(1), writes=[total])
        return total[0].item()

print(sys._is_gil_enabled(), *ThreadPoolExecutor(4).map(count, range(4)))
"""


def run(*options):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHON_GIL"}
    command = [sys.executable, *options, "-c", PROGRAM]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=PATIENCE)


def test_the_import_turns_the_gil_on_with_a_warning_and_threads_work():
    result = run()
    assert result.stdout == "True 1000.0 2000.0 3000.0 4000.0\n", result.stderr
    assert "RuntimeWarning: The global interpreter lock (GIL) has been enabled" in result.stderr


def test_the_import_is_refused_where_the_gil_is_forced_off():
    result = run("-X", "gil=0")
    assert result.returncode == 1
    assert "ImportError: devhal needs the GIL" in result.stderr
