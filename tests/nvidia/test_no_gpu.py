"""devhal on NVIDIA's real driver library, on a machine with no GPU. See `make test-nvidia`."""

import re
from pathlib import Path

import pytest

from cuda_support import FORK, run
from support import ROOT

# /dev/nvidiactl would be no sign of a GPU: under root, a cuInit that fails creates it.
HAS_GPU = Path("/proc/driver/nvidia").exists()
pytestmark = pytest.mark.skipif(HAS_GPU, reason="this machine has NVIDIA's kernel driver")


@pytest.fixture(params=["12", "13"])
def run_on_driver(request, monkeypatch):
    folder = ROOT / f".conda/nvidia-{request.param}/cuda-compat"
    assert (folder / "libcuda.so.1").exists(), "run `make test-nvidia`, which installs it"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    prelude = "libcuda = ctypes.CDLL('libcuda.so.1')\n" + FORK
    return lambda code, **variables: run(prelude + code, LD_LIBRARY_PATH=str(folder), **variables)


def names_in(pattern, *files):
    return sorted({name for file in files for name in re.findall(pattern, file.read_text())})


def test_every_function_that_the_library_binds_exists(run_on_driver):
    names = names_in(r'(?:X\(|\{")(cu[A-Z]\w+)', ROOT / "src/drivers/cuda/api/driver.h")
    assert {"cuDriverGetVersion", "cuInit", "cuLaunchKernel"} < set(names)
    assert run_on_driver(f"print([n for n in {names} if not hasattr(libcuda, n)])") == "[]"


def test_every_function_that_the_gpus_tests_and_benchmarks_call_exists(run_on_driver):
    files = [*ROOT.glob("tests/python/drivers/cuda/*.py"), *ROOT.glob("benchmarks/gpu_*.py")]
    names = names_in(r'(?:"|cuda\.)(cu[A-Z][a-z]\w+)', *files)
    assert {"cuLaunchHostFunc", "cuMemAlloc_v2"} < set(names)
    assert run_on_driver(f"print([n for n in {names} if not hasattr(libcuda, n)])") == "[]"


def test_the_error_gives_the_drivers_own_name_for_the_cause_and_the_cpu_works(run_on_driver):
    error = run_on_driver("""
assert not devhal.is_available("GPU") and devhal.num_gpus() == 0
assert (devhal.ones(1, device="cpu_pinned") + 1).asnumpy() == 2
with pytest.raises(ValueError) as caught:
    devhal.ones(1, device="gpu")
print(caught.value)
""")
    assert error.endswith(
        "GPU is not available: the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES "
        "(cuInit gave CUDA_ERROR_NO_DEVICE (100))"
    )


@pytest.mark.parametrize(
    "parent",
    [
        "not devhal.is_available('GPU')",
        "devhal.ones(1, device='cpu_pinned').asnumpy() == 1",
        "libcuda.cuInit(0) == 100",  # As PyTorch's is_available does.
        "True",
    ],
)
def test_children_and_grandchildren_go_on_whoever_found_that_there_is_no_gpu(parent, run_on_driver):
    run_on_driver(f"""
def child():
    assert devhal.num_gpus() == 0
    with pytest.raises(ValueError, match="sees no GPU; check nvidia-smi"):
        devhal.ones(1, device="gpu")
    add()

def new_child():
    child()
    in_child(child)

assert {parent}
in_child(new_child)
""")
