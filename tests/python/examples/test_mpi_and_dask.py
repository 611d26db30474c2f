"""The MPI and Dask examples, on local processes. Each compares its result with one process's."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import PATIENCE, ROOT

pytestmark = pytest.mark.host

# With these and its launcher gforker, MPICH uses no network.
LOCAL_MPI = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self,sm"}


def run(*command, **variables):
    result = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.skipif(not find_spec("mpi4py"), reason="needs pip install --group examples")
def test_a_data_parallel_step_over_mpi_matches_one_process():
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")
    example = ROOT / "examples/mpi_data_parallel.py"
    printed = run(mpiexec, "-n", "3", sys.executable, example, **LOCAL_MPI)
    assert "3 ranks match one process" in printed
    assert re.search(r"\d+ of 12 all-reduces", printed)


@pytest.mark.skipif(not find_spec("distributed"), reason="needs pip install --group examples")
def test_dask_tasks_return_tensors_that_match_one_process():
    printed = run(sys.executable, ROOT / "examples/dask_tensors.py")
    assert printed == "a Tensor from 2 workers matches one process\n"
