"""Where the package keeps what C and C++ projects build against."""

from pathlib import Path

from devhal import _core


def get_cmake_dir() -> str:
    """The folder to give CMake as `devhal_DIR`, for `find_package(devhal)`.

    Code that links `devhal::devhal` from there shares devices, streams and pools with Python.
    """
    return str(Path(_core.__file__).parent / "lib" / "cmake" / "devhal")
