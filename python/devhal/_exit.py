"""Drains the queues while the interpreter can still run launched functions."""

import atexit
import sys

from devhal import _core


def _prepare() -> None:
    # Python sets last_value when it prints an uncaught exception, which ends only a script.
    uncaught = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    _core.prepare_exit(abrupt=uncaught)


def install() -> None:
    atexit.register(_prepare)
