"""The flag `--torch` of `devhal run`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import devhal
from devhal.cli._terminal import printable


def serve_once_imported() -> None:
    """The import is left to the program, which may first set variables that PyTorch reads."""
    if importlib.util.find_spec("torch") is None:
        raise ValueError(f"--torch: PyTorch is not installed for {sys.executable}")
    if "torch" in sys.modules:
        _serve()
    else:
        sys.meta_path.insert(0, _Finder())


def _serve() -> None:
    try:
        devhal.install_allocator("torch")
    except RuntimeError as error:
        sys.exit(f"devhal run: {printable(str(error))}")


class _Finder:
    """Finds PyTorch as the other finders would, and serves it at the end of its import."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_serve(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    _serve()

            spec.loader.exec_module = execute_and_serve  # type: ignore[method-assign]
        return spec
