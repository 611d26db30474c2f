"""The `devhal` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import signal
import sys
from collections.abc import Sequence

import devhal
from devhal.cli import dump, replay, run

_COMMANDS = {"dump": dump, "replay": replay, "run": run}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return the exit status."""
    parser = argparse.ArgumentParser(prog="devhal", description="Tools of the devhal runtime.")
    parser.add_argument("--version", action="version", version=f"devhal {devhal.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    arguments = parser.parse_args(argv)
    # Python would notice Ctrl-C only when the library returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _COMMANDS[arguments.command].run(arguments)
    except (ValueError, devhal.DeviceError) as error:
        print(f"devhal {arguments.command}: {error}", file=sys.stderr)
        return 1
    return 0
