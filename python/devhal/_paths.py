"""Where the package keeps what C and C++ projects build against, and where other packages are."""

import os
import sys
from pathlib import Path

from devhal import _core


def get_cmake_dir() -> str:
    """The folder to give CMake as `devhal_DIR`, for `find_package(devhal)`.

    Code that links `devhal::devhal` from there shares devices, streams and pools with Python.
    """
    return str(Path(_core.__file__).parent / "lib" / "cmake" / "devhal")


def announce_site_folders() -> None:
    """Tells the library where pip may have put a vendor's wheels, such as NVIDIA's NVRTC."""
    folders = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    _core.set_site_folders([os.fsencode(folder) for folder in folders])
