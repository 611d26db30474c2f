"""`install_allocator` and `devhal run --torch` on a stand-in for PyTorch.

tests/peers has the tests with PyTorch itself.
"""

import json
import os
import subprocess
import sys

import pytest

import devhal
from support import PATIENCE, run_python, standin_frameworks

pytestmark = pytest.mark.host


@pytest.fixture(scope="module")
def frameworks(tmp_path_factory):
    return standin_frameworks(tmp_path_factory.mktemp("c10"))


def devhal_run(tmp_path, program, *options, **variables):
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "devhal", "run", *options, "program.py"]
    environment = {**os.environ, **variables}
    return subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=PATIENCE
    )


@pytest.mark.parametrize("new_strings", [1, 0])
def test_large_tensors_come_from_the_pool_and_running_out_is_pytorchs_error(tmp_path, new_strings):
    program = """
        import pytest, torch
        earlier = torch.CpuTensor(4096)
        devhal.install_allocator("torch")
        devhal.install_allocator("torch")
        tiny, empty, large = map(torch.CpuTensor, [1023, 0, 1024])
        assert devhal.memory_allocated() == 1024
        assert torch.c10.standin_later_function() == 7
        del earlier, tiny, empty, large
        assert devhal.memory_allocated() == 0

        devhal.configure(memory_limit="8MiB")
        cycle = [torch.CpuTensor(6 << 20)]
        cycle.append(cycle)
        del cycle
        kept = torch.CpuTensor(6 << 20)
        with pytest.raises(torch.OutOfMemoryError, match="can't allocate memory.*is 8.00 MiB"):
            torch.CpuTensor(6 << 20)
        print(torch.c10.standin_reports().decode())
    """
    variables = standin_frameworks(tmp_path, f"-D_GLIBCXX_USE_CXX11_ABI={new_strings}")
    assert run_python(program, **variables) == "new delete new delete new refused"


@pytest.mark.parametrize(
    ("flag", "reason"),
    [
        ("-DEARLIER_FUNCTION", "other virtual functions"),
        ("-DLONGER_RESULT", "another layout"),
        ("-DLACKS_A_FUNCTION", "lacks _ZN3c1025ProfiledCPUMemoryReporter11OutOfMemoryEm"),
    ],
)
def test_a_version_that_does_not_fit_is_refused_by_name_and_left_alone(tmp_path, flag, reason):
    variables = {**standin_frameworks(tmp_path, flag), "STANDIN_TORCH_CUDA": "12.8"}
    program = f"""
        import pytest, torch
        for _ in range(2):
            with pytest.raises(RuntimeError, match="cannot serve torch 9.8.7: .*{reason}"):
                devhal.install_allocator("torch")
        tensor = torch.CpuTensor(4096)
        assert (devhal.memory_allocated(), torch.cuda.allocator) == (0, None)
    """
    run_python(program, **variables)
    ended = devhal_run(tmp_path, "import torch\nprint('ran')", "--torch", **variables)
    assert (ended.returncode, ended.stdout, ended.stderr.count("\n")) == (1, "", 1)
    assert reason in ended.stderr


@pytest.mark.parametrize(
    ("before", "reason"),
    [
        ("torch.c10.standin_replace_allocator()", "replaced its CPU allocator"),
        ("torch.cuda.allocator = 'another'", "replaced its CUDA allocator"),
        ("torch.cuda.initialized = True", "has used CUDA already"),
        ("del torch._PluggableAllocator.set_record_stream_fn", "set_record_stream_fn"),
    ],
)
def test_nothing_changes_if_either_device_cannot_be_served(frameworks, before, reason):
    program = f"""
        import pytest, torch
        {before}
        with pytest.raises(RuntimeError, match="cannot serve torch 9.8.7: .*{reason}"):
            devhal.install_allocator("torch")
        tensor = torch.CpuTensor(4096)
        assert devhal.memory_allocated() == 0 and torch.cuda.allocator in (None, "another")
    """
    run_python(program, **frameworks, STANDIN_TORCH_CUDA="12.8")


def test_other_names_are_refused():
    with pytest.raises(ValueError, match="'jax' is not 'torch' or 'cupy'"):
        devhal.install_allocator("jax")
    with pytest.raises(TypeError, match="must be a str, not module"):
        devhal.install_allocator(os)


def test_the_command_lets_the_program_import_pytorch_and_only_serves_it_if_asked(
    tmp_path, frameworks
):
    program = """if True:
        import devhal, importlib.util, os
        os.environ["OMP_NUM_THREADS"] = "3"
        assert importlib.util.find_spec("torch")
        import torch
        tensor = torch.CpuTensor(4096)
        print(torch.variables_at_import["OMP_NUM_THREADS"], devhal.memory_allocated())
    """
    assert devhal_run(tmp_path, program, "--torch", **frameworks).stdout == "3 4096\n"
    assert devhal_run(tmp_path, program, **frameworks).stdout == "3 0\n"


def test_the_command_says_that_pytorch_is_missing(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    ended = devhal_run(tmp_path, "print('ran')", "--torch", PYTHONPATH=path)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "--torch: PyTorch is not installed" in ended.stderr


def test_running_out_leaves_a_snapshot_with_the_users_lines(tmp_path, frameworks):
    program = """import torch
def step():
    kept = torch.CpuTensor(3 << 20)
    torch.CpuTensor(6 << 20)
step()
"""
    options = ["--torch", "--memory-limit=8MiB", "--snapshot=memory.json"]
    assert "OutOfMemoryError" in devhal_run(tmp_path, program, *options, **frameworks).stderr
    snapshot = json.loads((tmp_path / "memory.json").read_text())
    (block,) = snapshot["devices"][0]["blocks"]
    site = snapshot["sites"][block["site"]]
    assert (site["file"], site["line"]) == (str(tmp_path / "program.py"), 3)
    assert "asked for 6.00 MiB" in snapshot["error"]


@pytest.mark.parametrize(
    ("settings", "nbytes", "rounds"),
    [
        ("memory_history=True", 4096, 10),
        ("memory_limit='8MiB'", 8 << 20, 1),
        ("cache_limit=0", 4096, 300),
    ],
)
def test_an_allocation_under_pytorchs_lock_never_waits_for_the_gil(
    frameworks, settings, nbytes, rounds
):
    """Each thread takes that lock, one with the GIL and one with or without."""
    program = f"""
        import contextlib, ctypes, os, sys, threading, torch
        devhal.install_allocator("torch")
        devhal.configure({settings})
        kept = torch.CpuTensor(1024)
        with_gil = ctypes.PyDLL(os.environ["STANDIN_C10"]).standin_allocate_under_a_lock
        def work():
            for _ in range({rounds}):
                with contextlib.suppress(torch.OutOfMemoryError):
                    torch.call(torch.c10.standin_allocate_under_a_lock, {nbytes})
                with_gil(4096)
        sys.setswitchinterval(1e-4)
        (thread := threading.Thread(target=work)).start()
        while thread.is_alive():
            with_gil(4096)
        print(devhal.memory_allocated())
    """
    assert run_python(program, **frameworks) == "1024"
