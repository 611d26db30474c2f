"""Run a Python program with NumPy's arrays in the memory pool, and check or record it."""

from __future__ import annotations

import argparse
import atexit
import builtins
import os
import pkgutil
import runpy
import signal
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

import devhal
from devhal import _core, _exit
from devhal.cli import _run_snapshot, _run_timeline, _run_torch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--torch", action="store_true", help="put PyTorch's tensors in the pool too"
    )
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        help="the most that the CPU's pool may reserve, such as 2GiB",
    )
    parser.add_argument(
        "--cache-limit",
        metavar="SIZE",
        help="the most idle memory that the CPU's pool keeps, such as 256MiB",
    )
    parser.add_argument("--stats", action="store_true", help="print the pool's statistics at exit")
    parser.add_argument("--check", action="store_true", help="raise RaceError at a missing wait")
    parser.add_argument(
        "--trace",
        metavar="FILE",
        help="a .json file gets the streams' timeline; any other, the arrays' allocations as CSV",
    )
    parser.add_argument(
        "--trace-limit",
        metavar="SIZE",
        help="the most memory for a timeline's events; by default 32MiB",
    )
    parser.add_argument(
        "--snapshot",
        metavar="JSON",
        help="write a memory snapshot for devhal view, at exit or when memory runs out",
    )
    parser.add_argument("-m", dest="module", action="store_true", help="PROGRAM is a module")
    parser.add_argument("program", metavar="PROGRAM", help="a Python file")
    parser.add_argument("arguments", metavar="...", nargs=argparse.REMAINDER, help="its arguments")


def _report(process: int, stats: bool) -> None:
    try:
        _core.finish_numpy_trace()
    except ValueError as error:
        print(f"devhal run: {error}", file=sys.stderr)
    if stats and os.getpid() == process:
        print(devhal.memory_summary(device="cpu"), end="", file=sys.stderr)


def _end_as_python_would(error: Exception) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        frames = frames.tb_next
    _exit.note_uncaught_exception()
    sys.last_type, sys.last_value, sys.last_traceback = type(error), error, frames
    sys.excepthook(type(error), error.with_traceback(frames), frames)
    sys.exit(1)


def _run_as_main(program: str, is_module: bool) -> None:
    # runpy's public functions put the old __main__ back when the body ends, but threads and exit
    # handlers still need the program's. So this uses the one that `python -m` itself calls.
    run_module = vars(runpy)["_run_module_as_main"]
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    path = os.path.join(os.getcwd(), program)
    if is_module:
        sys.path[0] = os.getcwd()
        run_module(program)
    elif pkgutil.get_importer(path) is not None:  # A directory or a zip file.
        sys.path[0] = path
        run_module("__main__", alter_argv=False)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(path))
        loader = SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __cached__=None, __loader__=loader)
        with open(path, "rb") as file:
            compiled = pkgutil.read_code(file) if path.endswith(".pyc") else None
            code = compiled or compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, vars(main))


def run(arguments: argparse.Namespace) -> None:
    program: str = arguments.program
    if not arguments.module and not os.path.exists(program):
        raise ValueError(f"cannot open {program!r}: there is no such file")
    if arguments.torch:
        _run_torch.serve_once_imported()
    if arguments.memory_limit is not None:
        devhal.configure(memory_limit=arguments.memory_limit, device="cpu")
    if arguments.cache_limit is not None:
        devhal.configure(cache_limit=arguments.cache_limit, device="cpu")
    if arguments.check:
        os.environ["DEVHAL_HAZARDS"] = "check"  # For the processes that it starts.
        devhal.configure(hazards="check")
    if arguments.trace is not None and arguments.trace.lower().endswith(".json"):
        _run_timeline.record(arguments.trace, arguments.trace_limit)
    elif arguments.trace is not None:
        _core.start_numpy_trace(os.fsencode(arguments.trace))
    if arguments.snapshot is not None:
        _run_snapshot.record(arguments.snapshot)
    atexit.register(_report, os.getpid(), arguments.stats)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _core.pool_all_numpy_arrays()

    sys.argv = [program, *arguments.arguments]
    try:
        _run_as_main(program, arguments.module)
    except Exception as error:  # The program's own, which must not pass for one of the command's.
        _end_as_python_would(error)
