"""Our pool under NumPy: `numpy_allocator()` and `devhal run`."""

import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import devhal
from support import PATIENCE, Gate, run_python

MiB = 1 << 20


@pytest.fixture(autouse=True)
def on_cpu(on_the_test_device):
    devhal.set_device("CPU")


def test_arrays_of_the_block_are_in_the_pool_for_as_long_as_they_live(on_cpu, allocated):
    outside = np.ones(MiB, np.uint8)
    with devhal.numpy_allocator():
        with pytest.raises(KeyError), devhal.numpy_allocator():
            raise KeyError
        inside, tiny = outside + 1, np.ones(3)
        del outside
    assert (get_handler_name(), get_handler_name(inside)) == ("default_allocator", "devhal")
    assert (allocated(), inside.sum(), tiny.sum()) == (MiB, 2 * MiB, 3)
    del inside
    assert allocated() == 0


def test_zeros_are_zero_on_memory_that_is_reused_in_whole_or_in_part():
    random = np.random.default_rng(0)
    with devhal.numpy_allocator():
        for size in (2 ** random.uniform(5, 24, 60)).astype(int):
            dirty = np.empty(size, np.uint8)
            dirty[: random.integers(size)] = dirty[-1] = 255
            del dirty
            assert not np.zeros(size + random.integers(3) * size // 2, np.uint8).any()


def test_large_zeros_leave_fresh_pages_untouched():
    printed = run_python("""
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
        before = resident()
        with devhal.numpy_allocator():
            zeros = np.zeros(512 << 20, np.uint8)
        print(resident() - before, devhal.memory_allocated(device="cpu") >> 20)
    """)
    grown, in_pool = map(int, printed.split())
    assert grown < 16
    assert in_pool == 512


def test_resizing_keeps_the_values_across_every_size(on_cpu, allocated):
    with devhal.numpy_allocator():
        array = np.arange(5)
    for size in [7, 127, 128, 129, 5000, 4999, 300_000, 200, 3, 0, 400]:
        kept = min(size, len(array))
        array.resize(size, refcheck=False)
        assert array.tolist() == [*range(kept), *[0] * (size - kept)]
        assert array.nbytes - 1023 <= allocated() <= 1.34 * array.nbytes + 512
        array[:] = range(size)


def test_an_array_that_grows_in_small_steps_seldom_moves():
    with devhal.numpy_allocator():
        array, moves = np.zeros(10_000), 0
    for size in range(10_000, 100_000, 100):
        before = array.ctypes.data
        array.resize(size, refcheck=False)
        moves += array.ctypes.data != before
    assert moves <= 12


def test_numpy_reuses_its_memory_while_the_current_stream_is_stuck():
    with Gate(devhal.current_stream()), devhal.numpy_allocator():
        for _ in range(20):
            np.empty(64 * MiB, np.uint8)
        assert devhal.memory_stats()["total_eager_free_memory"] == 0


@pytest.fixture
def devhal_run(tmp_path):
    def run(source, *options, program=("program.py",)):
        (tmp_path / "program.py").write_text("import numpy as np, sys\n" + textwrap.dedent(source))
        main = "import sys, devhal.cli; sys.exit(devhal.cli.main())"
        command = [sys.executable, "-c", main, "run", *options, *program]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
        )

    return run


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"]], ids=" ".join)
def test_run_passes_on_arguments_and_the_status_and_covers_threads(devhal_run, program, tmp_path):
    (tmp_path / "neighbour.py").write_text("from numpy._core.multiarray import get_handler_name")
    source = """
        from concurrent.futures import ThreadPoolExecutor
        from neighbour import get_handler_name as name
        print(__name__, sys.argv[1:], name(), ThreadPoolExecutor().submit(name).result())
        sys.exit(3)
    """
    result = devhal_run(source, program=[*program, "--stats", "-h"])
    assert (result.returncode, result.stderr) == (3, "")
    assert result.stdout == "__main__ ['--stats', '-h'] devhal devhal\n"


def test_run_limits_counts_and_traces(devhal_run, tmp_path):
    source = """
        for _ in range(3):
            cycle = [np.empty(20 << 20, np.uint8)]
            cycle.append(cycle)
            del cycle
        try:
            np.zeros(40 << 20, np.uint8)
        except MemoryError:
            print("refused")
    """
    result = devhal_run(source, "--memory-limit=32MiB", "--stats", "--trace=trace.csv")
    assert (result.returncode, result.stdout) == (0, "refused\n")
    assert "Max allocated memory |  20480 KB" in result.stderr
    pairs = [f"alloc,{i},{20 * MiB}\nfree,{i},\n" for i in (1, 2, 3)]
    assert (tmp_path / "trace.csv").read_text().startswith("op,id,bytes\n" + "".join(pairs)[:-8])


@pytest.mark.parametrize("program", [["program.py"], ["-m", "program"], ["."]], ids=" ".join)
def test_run_keeps_the_program_as_the_main_module_until_exit(devhal_run, program, tmp_path):
    (tmp_path / "__main__.py").symlink_to("program.py")
    source = """
        import atexit, os, pickle
        class Mine: pass
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Mine()))) is Mine))
        print(os.path.isabs(__file__))
    """
    result = devhal_run(source, program=program)
    assert (result.returncode, result.stdout, result.stderr) == (0, "True\nTrue\n", "")


def test_run_calls_the_hook_and_drops_unstarted_work_after_an_exception(devhal_run):
    source = """
        import devhal
        sys.excepthook = lambda kind, *_: print(kind.__name__)
        prepare_exit = devhal._core.prepare_exit
        devhal._core.prepare_exit = lambda abrupt: (print(abrupt), prepare_exit(abrupt=abrupt))[1]
        raise KeyError
    """
    result = devhal_run(source)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.split()[:2] == ["KeyError", "True"]


def test_run_tells_the_programs_errors_from_its_own(devhal_run, tmp_path):
    result = devhal_run("raise ValueError('mine')")
    assert result.returncode == 1
    assert result.stderr.startswith(f'Traceback (most recent call last):\n  File "{tmp_path}/')
    assert result.stderr.endswith("ValueError: mine\n")
    result = devhal_run("import os; os.kill(os.getpid(), 2); print('went on')")
    assert (result.returncode, "KeyboardInterrupt" in result.stderr) == (-signal.SIGINT, True)
    for options, message in [
        (["missing.py"], "cannot open 'missing.py'"),
        (["--memory-limit=lots"], "lots"),
        (["--trace=no/such.csv"], "cannot write the trace"),
    ]:
        result = devhal_run("print('ran')", *options)
        assert (result.returncode, result.stdout) == (1, "")
        assert result.stderr.startswith("devhal run: ")
        assert message in result.stderr
