"""What the check runs once devhal is built, with the most valuable results first.

These steps run in order, each with the GPU to itself. Each benchmark prints its own targets.

- conformance: every kernel, copy and wait of the driver, against a reference.
- speed: ops, allocations, events and copies, beside PyTorch and CuPy.
- kernels: users' kernels and a graph's replay, beside the same two.
- generate: the language model's decode step on seeded weights, beside PyTorch with CUDA graphs.
- overlap: double buffering, with automatic order and with events; a copy beside unrelated products.
- floor: with no other library loaded, a tiny op beside a bare `cuLaunchKernel`, a cold allocation,
  `empty_cache` and a page move.
- traces: peak memory on the allocation traces.
- torch: a transformer's training with PyTorch's two allocators and with the pool.
- demo, bench: examples/pipeline.py and `devhal bench`.
- exclusive: the Python tests with that mark.

The rest are tests, and run side by side. `exit` is a C++ program that ends while a kernel is still
to be compiled. `sanitizer` runs conformance tests under compute-sanitizer, if the host has it.
"""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass

from gpu_check.run import Run
from gpu_check.suites import STARTED, GoogleTest, Pytest, device_variables, run_suite

Action = Callable[[Run], None]
CUDA_TESTS = "tests/python/drivers/cuda"


@dataclass(frozen=True)
class Step:
    name: str
    action: Action
    # A step with a share has the device to itself, for at most that part of the check's time.
    # The others then run side by side, until the time is up.
    share: float | None = None
    program: str | None = None  # The CMake target that it needs.
    gpu_only: bool = False


def googletest(
    name: str, share: float | None = None, *, pattern: str = "*", gpu_only: bool = False
) -> Step:
    def action(run: Run) -> None:
        run_suite(run, GoogleTest(run.host.build / "bin" / f"{name}_test", pattern))

    return Step(name, action, share, f"{name}_test", gpu_only)


def pytest(*selection: str, batches: int | None = None) -> Action:
    return lambda run: run_suite(run, Pytest(selection), batches=batches)


def table(*arguments: object) -> Action:
    """A Python program whose standard output goes into the report, even if it then fails."""

    def action(run: Run) -> None:
        printed = run.host.logs / f"{run.name}.md"
        command = [sys.executable, "-X", "faulthandler", *arguments]
        ended = run.execute(command, slowness=2, stdout=printed)
        rows = [] if "exited" in (ended.problem or "") else STARTED.findall(ended.output)
        run.require(rows[-1] if rows else " ".join(map(str, arguments[:3])), ended)
        run.table = printed.read_text(errors="replace").strip()

    return action


def traces(run: Run) -> None:
    if files := sorted(run.host.traces.glob("*.csv")):
        table("benchmarks/gpu_compare.py", "--only", "memory", *files)(run)
    else:
        run.left_out = "no trace was given; see TRACES="


def c_api(run: Run) -> None:
    program = run.host.build / "bin" / "c_api_test"
    run.require(program.name, run.execute([program], variables=device_variables(run)))


def exit_with_work_queued(run: Run) -> None:
    """CMake builds this program only where NVIDIA's headers are, which the host may lack."""
    source, program = "tests/drivers/cuda/exit_program.cpp", run.host.work / "exit_program"
    library = run.host.build / "lib"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-Iinclude", source, "-o", program]
    link = [f"-L{library}", f"-Wl,-rpath,{library}", "-ldevhal"]
    if run.require(f"the build of {source}", run.execute([*command, *link], slowness=2)):
        no_kernels = {"DEVHAL_CUDA_CACHE": os.devnull}  # NVRTC must be at work during the exit.
        run.require(source, run.execute([program], variables=no_kernels))


def sanitizer(run: Run) -> None:
    roots = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(f"{root}/bin" for root in roots if root)]
    tool = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if tool is None:
        run.left_out = "the host has no compute-sanitizer"
        return
    # devhal makes some calls that it expects to fail, as when it asks whether CUDA is initialized.
    wrapper = [tool, "--error-exitcode=9", "--report-api-errors=no", "--print-limit=10"]
    program = run.host.build / "bin" / "conformance_test"
    probe = GoogleTest(program, wrapper=wrapper).command(["*.BlocksKeepTheirOwnContents"])
    if "Device not supported" in run.execute(probe, variables=device_variables(run)).output:
        run.left_out = "compute-sanitizer does not support this device or sandbox"
        return
    # Only sums and integer products use shared memory. An error shows in the exit status alone, so
    # each test gets a process of its own.
    for name, pattern in (("memcheck", "*"), ("racecheck", "*.SumsMatch*:*.MatmulsMatch*")):
        checked = [*wrapper, f"--tool={name}"]
        if name == "racecheck":
            checked.append("--kernel-name=kns=devhal_")  # It would take minutes over cuBLAS's.
        run_suite(run, GoogleTest(program, pattern, checked), batches=sys.maxsize, slowness=3)


STEPS = [
    googletest("conformance", 0.2),
    Step("speed", table("benchmarks/gpu_compare.py", "--only", "speed"), 0.2, gpu_only=True),
    Step("kernels", table("benchmarks/gpu_kernels.py"), 0.1, gpu_only=True),
    Step("generate", table("benchmarks/gpu_generate.py"), 0.15, gpu_only=True),
    Step("overlap", table("benchmarks/gpu_compare.py", "--only", "overlap"), 0.1, gpu_only=True),
    Step("floor", table("benchmarks/gpu_floor.py"), 0.1, gpu_only=True),
    Step("traces", traces, 0.1, gpu_only=True),
    Step("torch", table("benchmarks/gpu_torch_allocator.py"), 0.2, gpu_only=True),
    Step("demo", table("examples/pipeline.py", "--device", "gpu"), 0.1, gpu_only=True),
    Step("bench", table("-m", "devhal", "bench", "gpu"), 0.1, gpu_only=True),
    Step("exclusive", pytest("-m", "exclusive", batches=1), 0.15, gpu_only=True),
    Step("cuda", pytest("-m", "not exclusive", CUDA_TESTS), gpu_only=True),
    googletest("runtime"),
    googletest("tensor"),
    # The test that is left out needs a second GPU.
    googletest("mxnet", pattern="-*.VariablesAreReadWhenADeviceIsFirstUsed", gpu_only=True),
    Step("c_api", c_api, program="c_api_test"),
    Step("exit", exit_with_work_queued, gpu_only=True),
    Step("python", pytest("-m", "not exclusive", f"--ignore={CUDA_TESTS}")),
    Step("sanitizer", sanitizer, program="conformance_test", gpu_only=True),
]
