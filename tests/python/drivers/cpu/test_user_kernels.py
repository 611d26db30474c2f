"""What only the CPU does for users' kernels: the system's compiler, its cache, and the checks."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from support import finish, run_python, start_python

pytestmark = pytest.mark.host

PROGRAM = """
    y = devhal.empty(3)
    devhal.Kernel("iota(out float* y)", "y[i] = i;")(y, items=3)
    print(y.tolist())
"""


class Compiler:
    """The real one, behind a script that counts its runs and whose name a shell would act on."""

    def __init__(self, folder):
        self.cache, self.log = folder / "cache; $(touch x)", folder / "runs"
        self.script = folder / "c++ `touch x`"
        real = shutil.which(os.environ.get("CXX", "c++"))
        self.script.write_text(f'#!/bin/sh\necho run >> "{self.log}"\nexec "{real}" "$@"\n')
        self.script.chmod(0o700)
        self.variables = {"CXX": str(self.script), "DEVHAL_CPU_CACHE": str(self.cache)}

    def runs_for(self, program=PROGRAM):
        self.log.write_text("")
        assert run_python(program, **self.variables) == "[0.0, 1.0, 2.0]"
        return len(self.log.read_text().split())


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield Compiler(tmp_path)
    assert not (tmp_path / "x").exists()


def test_a_later_process_runs_no_compiler_unless_that_has_changed(compiler):
    assert [compiler.runs_for(), compiler.runs_for()] == [1, 0]
    [kept] = compiler.cache.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (compiler.cache, kept)] == [0o700, 0o600]
    compiler.script.write_text(compiler.script.read_text() + "# A newer release.\n")
    assert compiler.runs_for() == 1


def test_a_file_that_is_damaged_or_that_others_could_write_is_compiled_again(compiler):
    compiler.runs_for()
    [kept] = compiler.cache.iterdir()
    whole = kept.read_bytes()
    for spoil in (
        lambda: kept.write_bytes(whole[:-100]),
        lambda: kept.write_bytes(whole[:-100] + b"x" * 100),
        lambda: kept.chmod(0o666),
        lambda: compiler.cache.chmod(0o777),
    ):
        assert compiler.runs_for() == 0
        spoil()
        assert compiler.runs_for() == 1


def test_processes_that_race_for_a_cache_all_succeed(compiler):
    racers = [start_python(PROGRAM, **compiler.variables) for _ in range(4)]
    assert [finish(racer).stdout for racer in racers] == ["[0.0, 1.0, 2.0]\n"] * 4
    assert (len(list(compiler.cache.iterdir())), compiler.runs_for()) == (1, 0)


def test_the_cache_drops_its_own_oldest_files_beyond_its_bound(compiler):
    compiler.cache.mkdir(0o700)
    names = ["thesis.pdf", *(f"kernel-{number:016x}" for number in range(3))]
    for age, name in enumerate(names):
        path = compiler.cache / name
        path.touch(0o600)
        os.truncate(path, 100 << 20)
        os.utime(path, (age, age))
    compiler.runs_for()
    assert [(compiler.cache / name).exists() for name in names] == [True, False, True, True]


def test_a_cache_that_cannot_be_written_costs_only_time():
    assert run_python(PROGRAM, DEVHAL_CPU_CACHE=os.devnull) == "[0.0, 1.0, 2.0]"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"CXX": "", "PATH": "/nowhere"}, "no c++ on the PATH; install g++"),
        ({"CXX": "no-such-compiler -O2"}, "CXX names none"),
        ({"CXX": "false"}, "gave no code"),
    ],
)
def test_with_no_compiler_the_error_says_what_to_do(variables, message):
    error = finish(start_python(PROGRAM, **variables)).stderr
    assert "DeviceError: iota: " in error
    assert message in error


def test_a_terminals_interrupt_during_a_compile_is_a_keyboard_interrupt(compiler):
    compiler.script.write_text("#!/bin/sh\nkill -INT $PPID $$\n")
    program = """
        try:
            devhal.Kernel("f()", "")(items=1)
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(program, **compiler.variables) == "interrupted"


def test_threads_share_one_compilation_and_children_may_be_ignored(compiler):
    assert (
        compiler.runs_for("""
        import signal
        from concurrent.futures import ThreadPoolExecutor
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        y = devhal.empty(3)
        call = lambda _: devhal.Kernel("iota(out float* y)", "y[i] = i;")(y, items=3)
        list(ThreadPoolExecutor(4).map(call, range(4)))
        print(y.tolist())
    """)
        == 1
    )


@pytest.mark.parametrize("compiler_name", ["c++", *filter(shutil.which, ["clang++"])])
def test_exp_tanh_erf_and_the_reductions_call_nothing_and_use_vectors(compiler_name, tmp_path):
    script = tmp_path / "keep"
    script.write_text(
        f'#!/bin/sh\n{compiler_name} "$@" -S -Wno-unused-command-line-argument &&\n'
        f'for last; do :; done && cp "$last" "{tmp_path}/kernel.s" && exec {compiler_name} "$@"\n'
    )
    script.chmod(0o700)
    for body in (
        "for_lanes(j, n) y[j] = erf(x[j]) + tanh(x[j]);",
        "y[0] = sum_over(j, n, exp(x[j]));",
    ):
        run_python(
            f"""
            kernel = devhal.Kernel("f(const float* x, out float* y, int64 n)", {body!r})
            kernel(devhal.ones(1), devhal.ones(1), 1, groups=1)
            """,
            CXX=str(script),
            DEVHAL_CPU_CACHE=str(tmp_path / "cache"),
        )
        code = (tmp_path / "kernel.s").read_text()
        assert not re.search(r"\b(exp|tanh|erf)f\b", code)
        assert re.search(r"mulps|fmul\s+v\d+\.4s", code)


def test_results_do_not_depend_on_the_number_of_threads():
    program = """
        import hashlib
        rows = devhal.Kernel(
            "rows(const float* x, out float* y, int64 n)",
            "float s = sum_over(j, n, x[i*n+j]);"
            "for_lanes(j, n) y[i*n+j] = tanh(x[i*n+j]) * s + s;")
        x = devhal.Tensor(np.random.default_rng(1).standard_normal((999, 333), np.float32))
        for threads in (1, 2, 7):
            devhal.device_context.cpu.op_tuning.threads_num(threads)
            y = devhal.empty(x.shape)
            rows(x, y, 333, groups=999)
            print(hashlib.md5(y.asnumpy()).hexdigest())
    """
    assert len(set(run_python(program).split())) == 1


def test_a_kernel_that_may_run_long_holds_neither_its_caller_nor_the_gil():
    printed = run_python("""
        flag = np.zeros(1, np.int32)
        body = "while (*(volatile int*)flag == 0) {} flag[0] = 2;"
        devhal.Kernel("spin(int* flag)", body)(devhal.from_dlpack(flag, copy=False), items=1)
        flag[0] = 1
        devhal.synchronize()
        print(flag)
    """)
    assert printed == "[2]"


def test_a_child_that_is_forked_in_a_capture_runs_its_kernels_and_the_parents_graphs():
    printed = run_python("""
        import os, warnings
        warnings.simplefilter("ignore")
        add = devhal.Kernel("add(float* y)", "y[i] += 1;")
        y = devhal.zeros(100_000)
        with devhal.Graph() as earlier:
            add(y, items=len(y))
        earlier.replay()
        devhal.synchronize()
        with devhal.Graph():
            if os.fork() == 0:
                earlier.replay()
                devhal.Kernel("twice(float* y)", "y[i] *= 2;")(y, items=len(y))
                print(set(y.tolist()))
                os._exit(0)
        os.wait()
    """)
    assert printed == "{4.0}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("for_lanes(j, 5) y[j] = x[j];", "index 4 is outside x, which has 4 elements"),
        ("once store(y, i - 1, 0);", "index -1 is outside y"),
        ("group_array(int, a, 2); for_lanes(j, 3) a[j] = 0;", "index 2 is outside a"),
        ("y[1] = sum_over(j, 4, x[j]);", "store to y[1]; put the store in once"),
        ("group_array(int, a, 2); once a[1] = 0; a[1] += 1;", "store to a[1]"),
    ],
)
def test_the_checker_names_a_wrong_index_or_store_and_dumps_the_operands(body, message, tmp_path):
    printed = run_python(
        f"""
        x, y = devhal.ones(4), devhal.zeros(9)
        signature = "faulty(const float* x, out float* y)"
        devhal.Kernel(signature, "float a = y[0] > 0 ? x[0] : 0.5f; once y[0] = a;")(x, y, groups=1)
        assert y.tolist()[0] == 0.5
        devhal.Kernel(signature, {body!r})(x, y, groups=1)
        try:
            devhal.synchronize()
        except devhal.DeviceError as error:
            print(error)
        """,
        DEVHAL_HAZARDS="check",
        DEVHAL_DUMP_PATH=str(tmp_path),
    )
    assert printed.startswith("faulty failed")
    assert message in printed
    [manifest] = Path(printed.rpartition("dump: ")[2]).glob("*.json")
    dump = json.loads(manifest.read_text())
    assert (dump["op"], [each["shape"] for each in dump["operands"]]) == ("faulty", [[4], [9]])
