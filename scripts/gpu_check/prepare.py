"""The two steps that every check begins with: building devhal, and finding the device."""

from __future__ import annotations

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from gpu_check.host import ROOT, Host, cores
from gpu_check.run import Command, Run

NO_DEVICE = 3
DESCRIBE = f"""
import sys, devhal
target = sys.argv[1]
try:
    devhal.get_device_name(0, target)
except (ValueError, devhal.DeviceError) as error:
    print(error, file=sys.stderr)
    sys.exit({NO_DEVICE})
try:
    for i in range(devhal.device_count(target)):
        print(f"- {{target.lower()}}:{{i}}: {{devhal.get_device_properties(i, target)}}")
    x = devhal.ones((2, 2), device=target)
    assert (x @ x).asnumpy()[0, 0] == 2
finally:
    names = "libcuda.", "libcuda_", "libnvrtc.", "libcublas.", "libascend", "opapi"
    for path in sorted({{line.split(maxsplit=5)[-1].strip() for line in open("/proc/self/maps")}}):
        if any(name in path for name in names):
            print("-", path)
"""


def _unpack_kit(host: Host) -> None:
    """Unzips the wheels, since the host may have no pip. Its own NumPy, if any, stays."""
    site = host.work / "site"
    probe = [sys.executable, "-c", "import numpy; assert int(numpy.__version__[0]) >= 2"]
    has_numpy = subprocess.run(probe, capture_output=True).returncode == 0
    wheels = sorted(host.kit.glob("wheels/*.whl"))
    wheels = [wheel for wheel in wheels if not (has_numpy and wheel.name.startswith("numpy"))]
    # Unzipping nanobind's headers again would make the next build compile the bindings again.
    stamp, names = site / "unpacked.txt", " ".join(wheel.name for wheel in wheels)
    if not stamp.exists() or stamp.read_text() != names:
        shutil.rmtree(site, ignore_errors=True)
        site.mkdir(parents=True)
        for wheel in wheels:
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(site)
        stamp.write_text(names)
    for program in [*site.glob("cmake/data/bin/*"), *site.glob("ninja-*.data/scripts/*")]:
        program.chmod(0o755)
        host.prepend("PATH", program.parent)
    host.prepend("PYTHONPATH", site)


def build(run: Run, programs: list[str]) -> None:
    """Builds the package and the test programs. One that fails to compile stops no other."""
    host = run.host

    def cmake(what: str, *arguments: object) -> bool:
        command: Command = ["cmake", *arguments]
        if not host.kit.is_dir():
            what += " (with no kit; run `make gpu-kit` where there is a network)"
        return run.require(what, run.execute(command, slowness=math.inf))

    _unpack_kit(host)
    configure = ["-GNinja", "--log-level=WARNING", "-DCMAKE_BUILD_TYPE=Release"]
    prefix, package = host.work / "googletest", host.work / "package" / "devhal"
    if (source := host.kit / "googletest").is_dir():
        options = ["-DBUILD_GMOCK=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -fPIC", "-Wno-deprecated"]
        options += [f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib"]
        if cmake("GoogleTest's cmake", *configure, *options, "-S", source, "-B", prefix / "build"):
            cmake("GoogleTest's build", "--build", prefix / "build", "--target", "install")

    shutil.rmtree(package, ignore_errors=True)
    shutil.copytree(ROOT / "python" / "devhal", package)
    host.prepend("PYTHONPATH", package.parent)
    options = ["-DDEVHAL_TESTS=ON", "-DDEVHAL_PYTHON=ON", f"-DCMAKE_PREFIX_PATH={prefix}"]
    options += [f"-DPython_EXECUTABLE={sys.executable}"]
    options += shlex.split(os.environ.get("CMAKE_ARGS", ""))
    if cmake("devhal's cmake", *configure, *options, "-B", host.build):
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or cores()
        targets = ["--target", "_core_stub", *programs]
        cmake("devhal's build", "--build", host.build, "-j", jobs, *targets, "--", "-k", 0)
        cmake("the install", "--install", host.build, "--component", "python", "--prefix", package)


def find_device(run: Run) -> None:
    host = run.host
    found = host.logs / "device.txt"
    command = [sys.executable, "-X", "faulthandler", "-c", DESCRIBE, host.target]
    ended = run.execute(command, slowness=3, stdout=found)  # cuBLAS may be slow to read from disk.
    run.require("a first product", ended)
    host.has_device = ended.problem != f"exited with status {NO_DEVICE}"
    host.description = found.read_text(errors="replace").strip()
    # C++ programs cannot find NVIDIA's wheels as Python does, so they get what it found.
    libraries = re.findall(r"^- (/.*/lib(?:nvrtc|cublas|cuda_standin).*)", host.description, re.M)
    folders = sorted({str(Path(library).parent) for library in libraries})
    if not host.environment.get("DEVHAL_CUDA_PATH"):
        host.environment["DEVHAL_CUDA_PATH"] = os.pathsep.join(folders)
