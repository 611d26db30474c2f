"""Run a Python program with NumPy's arrays in the memory pool."""

from __future__ import annotations

import argparse
import atexit
import os
import runpy
import signal
import sys
import threading
import traceback

import devhal
from devhal import _core


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--memory-limit", metavar="SIZE", help="such as 2GiB")
    parser.add_argument("--cache-limit", metavar="SIZE", help="such as 256MiB")
    parser.add_argument("--stats", action="store_true", help="print the pool's statistics at exit")
    parser.add_argument("--trace", metavar="CSV", help="record allocations, for devhal replay")
    parser.add_argument("-m", dest="module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("program", metavar="PROGRAM", help="a Python file")
    parser.add_argument("arguments", metavar="...", nargs=argparse.REMAINDER, help="its arguments")


def _use_the_pool_in_every_thread() -> None:
    handler = _core.numpy_handler()
    _core.set_numpy_handler(handler)

    # NumPy keeps the handler in a context variable, which a new thread does not inherit.
    def on_first_call(*_: object) -> None:
        sys.setprofile(None)
        _core.set_numpy_handler(handler)

    threading.setprofile(on_first_call)


def _report(process: int, stats: bool) -> None:
    try:
        _core.finish_numpy_trace()
    except ValueError as error:
        print(f"devhal run: {error}", file=sys.stderr)
    if stats and os.getpid() == process:
        print(devhal.memory_summary(device="cpu"), end="", file=sys.stderr)


def _print_as_python_would(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals["__name__"] in (__name__, "runpy"):
        frames = frames.tb_next
    sys.last_value = error  # At exit, this drops the work that has not started.
    traceback.print_exception(type(error), error, frames)


def run(arguments: argparse.Namespace) -> None:
    program: str = arguments.program
    if not arguments.module and not os.path.exists(program):
        raise ValueError(f"cannot open {program!r}: there is no such file")
    if arguments.memory_limit is not None:
        devhal.configure(memory_limit=arguments.memory_limit, device="cpu")
    if arguments.cache_limit is not None:
        devhal.configure(cache_limit=arguments.cache_limit, device="cpu")
    if arguments.trace is not None:
        _core.start_numpy_trace(os.fsencode(arguments.trace))
    atexit.register(_report, os.getpid(), arguments.stats)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _use_the_pool_in_every_thread()

    sys.argv = [program, *arguments.arguments]
    sys.path[0] = os.getcwd() if arguments.module else os.path.dirname(os.path.realpath(program))
    try:
        if arguments.module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")
    except Exception as error:  # The program's own, which must not pass for one of the command's.
        _print_as_python_would(error)
        sys.exit(1)
