"""The `devhal` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import devhal
from devhal.cli._device import UnavailableError
from devhal.cli._terminal import printable

_COMMANDS = ("info", "run", "view", "replay", "dump", "bench")
_STATUSES = (
    "Exit status: 0 done; 1 a file, a value or a device is at fault; 2 wrong usage; 3 the device "
    "is not there; 130 Ctrl-C; 141 the output's reader has gone."
)
_RUN_STATUSES = "Exit status: the program's own; 1 if it cannot be started; 2 for wrong usage."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(prog="devhal", description="Tools of the devhal runtime.", epilog=_STATUSES)
    parser.add_argument("--version", action="version", version=f"devhal {devhal.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    # What the others import would hide modules of those names from the program of `run`.
    for name in argv[:1] if argv and argv[0] in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        epilog = _RUN_STATUSES if name == "run" else _STATUSES
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=epilog
        )
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser.parse_args(argv)


def _flush() -> None:
    """Raises now, and only once, what Python would otherwise print as it exits."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    # Python would notice Ctrl-C only when the library returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    name = "devhal"
    try:
        try:
            arguments = _parse(sys.argv[1:] if argv is None else argv)
            name = f"devhal {arguments.command}"
            if arguments.command != "run" and isinstance(sys.stdout, io.TextIOWrapper):
                sys.stdout.reconfigure(errors="backslashreplace")
            arguments.run(arguments)
        finally:
            if name != "devhal run":  # Its output is the program's.
                _flush()
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (ValueError, OSError, MemoryError, devhal.DeviceError) as error:
        message = str(error).replace("\n", "; ") or "the host is out of memory"
        print(f"{name}: {printable(message)}", file=sys.stderr)
        return 3 if isinstance(error, UnavailableError) else 1
    return 0
