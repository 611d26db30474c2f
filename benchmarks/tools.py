"""Prints what the race checker and a trace add to a 2x2 `a + b`, measured in turns."""

from __future__ import annotations

import argparse
import contextlib
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import devhal

CALLS = 200_000
TARGETS = {"check": 2.0, "trace": 1.3}


def in_python(path: Path, tool: str, how: str) -> float:
    names = {"a": devhal.ones((2, 2)), "b": devhal.ones((2, 2))}
    wait = devhal.current_stream().synchronize
    statement = "c = a + b; wait(); del c" if how == "complete" else "a + b"
    timer = timeit.Timer(statement, globals={**names, "wait": wait})
    devhal.configure(hazards="check" if tool == "check" else "order")
    with devhal.trace(path) if tool == "trace" else contextlib.nullcontext():
        return timer.timeit(CALLS) / CALLS * 1e9


def in_cpp(program: str, path: Path, tool: str, how: str) -> float:
    return float(subprocess.check_output([program, tool, how, str(CALLS), path]))


def row(measure: Callable[[str, str], float], how: str, rounds: int) -> str:
    times: dict[str, list[float]] = {tool: [] for tool in ("off", *TARGETS)}
    for _ in range(rounds):
        for tool, samples in times.items():
            samples.append(measure(tool, how))
    off = statistics.median(times["off"])
    cells = [f"{off:.0f} ns"]
    for tool, target in TARGETS.items():
        on = statistics.median(times[tool])
        cells.append(f"{on:.0f} ns, {on / off:.2f}x ({'met' if on <= target * off else 'MISSED'})")
    return " | ".join(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--native", help="the program tools_benchmark, for the C++ rows")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    print("| a + b, 2x2 | Off | Race checker (2x) | Trace (1.3x) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trace.json")
        measures = {"Python": partial(in_python, path)}
        if arguments.native:
            measures["C++"] = partial(in_cpp, arguments.native, path)
        for language, measure in measures.items():
            for how in ("complete", "alone"):
                print(f"| {language}, {how} | {row(measure, how, arguments.rounds)} |", flush=True)


if __name__ == "__main__":
    main()
