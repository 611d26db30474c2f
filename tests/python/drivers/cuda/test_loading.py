"""Finding NVIDIA's libraries, counting GPUs and compiling kernels, on the stand-in."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import devhal
from cuda_support import FORK, STANDIN_FOLDER, run

STANDIN = STANDIN_FOLDER / "libcuda.so.1"
ADD = "assert (devhal.Tensor([1.0]) + 1).asnumpy() == 2\n"
COMPILED = ADD + "print(standin.calls().get('nvrtcCompileProgram', 0))"


def folder_with(path, *names):
    """A folder in which the stand-in answers to these names."""
    path.mkdir(parents=True, exist_ok=True)
    for name in names:
        (path / name).symlink_to(STANDIN)
    return str(path)


def error_of(code, **variables):
    """The error of a program, after which the CPU must still work."""
    program = f"""
try:
    {code}
except (ValueError, devhal.DeviceError) as error:
    print(error)
with devhal.cpu():
    {ADD}
"""
    return run(program, **variables)


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        ("1,0", ["sm_90", "sm_80"]),
        ("1", ["sm_90"]),
        ("0,5,1", ["sm_80"]),
        ("GPU-5ca1ab11", ["sm_90"]),
        ("GPU-5ca1ab1", []),
        ("0,0", []),
    ],
)
def test_nvml_and_cuda_agree_on_the_visible_gpus(visible, names):
    found = run(
        """
        count = devhal.num_gpus()
        assert "cuInit" not in standin.calls() and standin.live("nvml") == 0
        print([devhal.get_device_name(i, "GPU").split()[-1] for i in range(count)])
        assert devhal.num_gpus() == count
        """,
        CUDA_VISIBLE_DEVICES=visible,
    )
    assert found == str(names)


def test_cuda_is_asked_where_nvml_cannot_tell():
    assert run("standin.inject('nvmlInit_v2', 9); print(devhal.num_gpus())") == "2"
    assert run("print(devhal.num_gpus())", CUDA_VISIBLE_DEVICES="MIG-1234") == "1"


@pytest.mark.parametrize(
    ("code", "variables", "words"),
    [
        (ADD, {"STANDIN_DRIVER_VERSION": "11080"}, "only CUDA 11.8, and 12.0 is needed; update"),
        ("standin.inject('cuDriverGetVersion', 34); " + ADD, {}, "is a stub"),
        ("del os.environ['CUDA_VISIBLE_DEVICES']; " + ADD, {"STANDIN_DEVICES": "0"}, "nvidia-smi"),
        ("standin.inject('cuInit', 803); " + ADD, {}, "differ in version; reboot"),
        ("standin.inject('cuDevicePrimaryCtxRetain', 46); " + ADD, {}, "another process"),
        ("devhal.ones(1, device='gpu:1')", {"CUDA_VISIBLE_DEVICES": "1"}, "VISIBLE_DEVICES=1)"),
        (ADD, {"STANDIN_DRIVER_VERSION": "12040"}, "NVRTC (libnvrtc.so.12) was not found"),
        (ADD, {"STANDIN_CAPABILITY": "61"}, "NVRTC 13.0 cannot compile for a GPU as old as sm_61"),
    ],
)
def test_what_is_wrong_with_the_machine_is_named_with_its_remedy(code, variables, words):
    assert words in error_of(code, **variables)


def test_without_cublas_only_float_products_fail(tmp_path):
    error = error_of(
        "x = devhal.ones((2, 2), devhal.int32); assert (x @ x).asnumpy()[0, 0] == 2; "
        "y = x / x; (y @ y).asnumpy()",
        DEVHAL_CUDA_PATH=folder_with(tmp_path, "libnvrtc.so.13"),
    )
    assert "cuBLAS (libcublas.so.13 or libcublas.so.12) was not found" in error
    assert "pip install 'devhal[cuda]'" in error


@pytest.mark.parametrize("capability", ["80", "120"])
def test_the_oldest_driver_runs_a_newer_nvrtcs_code_and_an_old_nvrtc_serves_a_new_gpu(
    tmp_path, capability
):
    driver, nvrtc = ("12000", "12090") if capability == "80" else ("13000", "12000")
    run(
        ADD + "x = devhal.ones((2, 2)); assert (x @ x).asnumpy()[0, 0] == 2",
        DEVHAL_CUDA_PATH=folder_with(tmp_path, "libnvrtc.so.12", "libcublas.so.12"),
        STANDIN_DRIVER_VERSION=driver,
        STANDIN_NVRTC_VERSION=nvrtc,
        STANDIN_CAPABILITY=capability,
    )


# An NVRTC that is installed beside devhal would rightly be found before those of these tests.
if not any(Path(devhal.__file__).parents[1].glob("nvidia/*/lib/libnvrtc.so*")):

    @pytest.mark.parametrize("layout", ["cuda_nvrtc", "cu13"])
    def test_nvidias_wheels_are_found_beside_the_packages_in_use(tmp_path, layout):
        packages = tmp_path / "site-packages"
        name = "libnvrtc.so.13" if layout == "cu13" else "libnvrtc.so.12"
        wheel = packages / "nvidia" / layout / "lib"
        wheel.mkdir(parents=True)
        shutil.copy(STANDIN, wheel / name)  # A library of its own, with its own counts.
        shutil.copy(np.random._common.__file__, packages / "extension.so")
        run(
            f"""
            ctypes.CDLL({str(packages / "extension.so")!r})
            assert devhal.get_arch_list("GPU")
            assert "nvrtcVersion" not in standin.calls()
            assert any(line.endswith("/lib/{name}\\n") and "/nvidia/" in line
                       for line in open("/proc/self/maps"))
            """,
            DEVHAL_CUDA_PATH="",
            LD_LIBRARY_PATH=folder_with(tmp_path / "driver", "libcuda.so.1", "libnvidia-ml.so.1"),
        )

    def test_nvidias_wheels_are_found_on_pythons_path_though_nothing_came_from_there(tmp_path):
        packages = tmp_path / os.fsdecode(b"any name \xff")
        wheel = packages / "nvidia/cu13/lib/libnvrtc.so.13"
        wheel.parent.mkdir(parents=True)
        shutil.copy(STANDIN, wheel)
        run(
            f"""
            assert devhal.get_arch_list("GPU")
            assert {os.fsencode(wheel)!r} in open("/proc/self/maps", "rb").read()
            """,
            DEVHAL_CUDA_PATH="",
            LD_LIBRARY_PATH=folder_with(tmp_path / "driver", "libcuda.so.1", "libnvidia-ml.so.1"),
            PYTHONPATH=os.pathsep.join([str(packages), *sys.path]),
        )


@pytest.mark.parametrize("parent", ["devhal.num_gpus() == 0", "libcuda.cuInit(0) == 100"])
def test_a_child_does_not_repeat_a_cuinit_that_failed_in_its_parent(parent):
    run(
        FORK
        + f"""
def child():
    assert devhal.num_gpus() == 0
    with pytest.raises(ValueError, match="sees no GPU; check nvidia-smi"):
        devhal.ones(1, device="gpu")
    assert devhal.ones(1, device="cpu_pinned").asnumpy() == 1

del os.environ["CUDA_VISIBLE_DEVICES"]
standin.inject("nvmlInit_v2", 9)
assert {parent}
in_child(child)
""",
        STANDIN_DEVICES="0",
        DEVHAL_DEVICE="cpu",
    )


def test_a_child_is_told_why_cuinit_failed_in_its_parent():
    run(
        FORK
        + """
def refused():
    with pytest.raises((ValueError, devhal.DeviceError), match="differ in version; reboot"):
        devhal.ones(1)

standin.inject("cuInit", 803)
refused()
in_child(refused)
"""
    )


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged_or_its_inputs_change(tmp_path):
    cache = {"DEVHAL_CUDA_CACHE": str(tmp_path / "new" / "folder")}
    assert [run(COMPILED, **cache) for _ in range(2)] == ["1", "0"]
    (file,) = (tmp_path / "new" / "folder").iterdir()
    file.write_bytes(file.read_bytes()[:-3])
    assert [run(COMPILED, **cache) for _ in range(2)] == ["1", "0"]
    assert run(COMPILED, **cache, STANDIN_CAPABILITY="86") == "1"
    assert run(COMPILED, **cache, STANDIN_NVRTC_VERSION="12090") == "1"
    assert run(COMPILED, DEVHAL_CUDA_CACHE=str(file / "not a folder")) == "1"


def test_a_failed_compilation_shows_the_log_and_can_be_repeated(tmp_path):
    run(
        """
        standin.inject("nvrtcCompileProgram", 6)
        with pytest.raises(devhal.DeviceError, match="compile for sm_80: the stand-in has nothing"):
            (devhal.Tensor([1.0]) + 1).asnumpy()
        assert standin.live("program") == 0 and (devhal.Tensor([1.0]) + 1).asnumpy() == 2
        """,
        DEVHAL_CUDA_CACHE=str(tmp_path),
    )


def test_the_real_nvrtcs_code_loads(tmp_path):
    program = ADD + "assert (devhal.Tensor([1.0], device='gpu:1') + 1).asnumpy() == 2"
    toolkit = (STANDIN_FOLDER / "toolkit").read_text()
    run(program, DEVHAL_CUDA_PATH=toolkit, DEVHAL_CUDA_CACHE=str(tmp_path))
    assert [b"\x7fELF" in file.read_bytes() for file in tmp_path.iterdir()] == [True, True]


def test_the_real_nvrtc_leaves_the_programs_signal_handlers_and_their_flags(tmp_path):
    run(
        """
        import ctypes, signal

        def handlers():
            actions = [(ctypes.c_uint64 * 19)() for _ in range(2)]
            for number, action in zip((signal.SIGINT, signal.SIGTERM), actions):
                ctypes.CDLL(None).sigaction(number, None, action)
            return [(action[0], action[17] & 0xFFFFFFFF) for action in actions]

        signal.signal(signal.SIGTERM, print)
        before, x = handlers(), devhal.Tensor([1.0])
        for step in (lambda: x + x, lambda: x * x, lambda: -x):  # They compile at once.
            with devhal.Stream():
                step()
        devhal.synchronize()
        assert handlers() == before
        """,
        DEVHAL_CUDA_PATH=(STANDIN_FOLDER / "toolkit").read_text(),
        DEVHAL_CUDA_CACHE=str(tmp_path),
    )


def test_an_nvrtc_that_another_library_loaded_gets_the_builtins_beside_it(tmp_path):
    """NVRTC 13 looks for them only where the system's loader does, and a wheel is not there."""
    folders = (STANDIN_FOLDER / "toolkit").read_text().split(":")
    builtins = next(file for f in folders for file in Path(f).glob("libnvrtc-builtins.so.13.*"))
    shutil.copy(builtins, tmp_path)
    (tmp_path / "libnvrtc.so.13").symlink_to(builtins.with_name("libnvrtc.so.13"))
    run(
        f"""
        ctypes.CDLL({str(tmp_path / "libnvrtc.so.13")!r})
        {ADD}
        assert {str(tmp_path / builtins.name)!r} in open("/proc/self/maps").read()
        """,
        DEVHAL_CUDA_PATH="",
        DEVHAL_CUDA_CACHE=str(tmp_path / "cache"),
    )
