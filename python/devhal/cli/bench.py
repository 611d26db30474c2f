"""Time a device for a few seconds, beside NumPy on the host."""

from __future__ import annotations

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import devhal
from devhal import Tensor, ops
from devhal.cli._device import existing_device, label, model
from devhal.cli._terminal import Progress, add_json_flag, print_json, printable, table

_ROUNDS = 5
_ELEMENTS = 1 << 23
_SIDE = 1024


@dataclass(frozen=True)
class _Case:
    name: str
    ours: Callable[[], object]
    numpys: Callable[[], object] | None
    work: float = 0  # In one call: the bytes read and written, or the operations.
    unit: str | None = None
    compared: bool = True


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time above 0 and up to 3600")
    return seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "device",
        metavar="DEVICE",
        nargs="?",
        help="such as gpu:1; by default, DEVHAL_DEVICE or cpu",
    )
    parser.add_argument(
        "--seconds", type=_seconds, default=3, help="about how long to measure; by default 3"
    )
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    """Time each case in float32 from Python, and check its result against NumPy's.

    A figure is the median of five batches, with the work complete. NumPy runs on the host, with
    as many threads as it chooses.

    The JSON has `device`, `name`, `numpy` and `rows`, each with `name`, `seconds`,
    `numpy_seconds`, `ratio`, `rate` and `unit`.
    """
    device = existing_device(arguments.device)
    with Progress() as progress, device:
        progress.show("preparing")
        cases = _cases()
        rows: list[dict[str, Any]] = []
        for case in cases:
            progress.show(case.name, len(rows) / len(cases))
            rows.append(_measure(case, arguments.seconds / len(cases) / 2))
    name = model(device)
    if arguments.json:
        print_json({"device": label(device), "name": name, "numpy": np.__version__, "rows": rows})
    else:
        print(printable(f"{label(device)} ({name}) beside NumPy {np.__version__} on the host\n"))
        print(table([("float32", "devhal", "", "NumPy", "ratio"), *map(_cells, rows)], "<>>>>"))
        print(
            f"\nMedians of {_ROUNDS}, with the work complete. A ratio under 1 is faster than NumPy."
        )


def _cases() -> list[_Case]:
    random = np.random.default_rng(0)
    shapes = ((2, 2), (2, 2), (_ELEMENTS,), (_ELEMENTS,), (_SIDE, _SIDE))
    a, b, x, y, m = arrays = [random.random(shape, np.float32) for shape in shapes]
    ta, tb, tx, ty, tm = map(Tensor, arrays)
    size, other = x.nbytes, devhal.Stream()

    def across_streams() -> None:
        with other:
            ta + tb
        other.synchronize()

    return [
        _Case(
            "allocate and free 1 MiB",
            lambda: devhal.empty(1 << 18),
            lambda: np.empty(1 << 18, np.float32),
            compared=False,
        ),
        _Case("a + b, 2 x 2", lambda: ta + tb, lambda: a + b),
        _Case("the same on a second stream, and a wait", across_streams, None),
        _Case("a + b, 32 MiB each", lambda: tx + ty, lambda: x + y, 3 * size, "GB/s"),
        _Case("sum of 32 MiB", lambda: ops.sum(tx), x.sum, size, "GB/s"),
        _Case("32 MiB from an array", lambda: Tensor(x), x.copy, size, "GB/s"),
        _Case("32 MiB to an array", tx.asnumpy, x.copy, size, "GB/s"),
        # Last, since the threads of NumPy's BLAS go on spinning for a while.
        _Case(f"matmul, {_SIDE} square", lambda: tm @ tm, lambda: m @ m, 2 * _SIDE**3, "GFLOP/s"),
    ]


def _time(call: Callable[[], object], finish: Callable[[], object], budget: float) -> float:
    """The median time of one call."""

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        finish()
        return time.perf_counter() - start

    batch(1)
    count = 1
    while batch(count) < budget / _ROUNDS / 2:
        count *= 2
    return statistics.median(batch(count) for _ in range(_ROUNDS)) / count


def _measure(case: _Case, budget: float) -> dict[str, Any]:
    seconds = _time(case.ours, devhal.synchronize, budget)
    numpys = _time(case.numpys, lambda: None, budget) if case.numpys else None
    if case.numpys and case.compared:
        result: Any = case.ours()
        expected: Any = case.numpys()
        values = result.asnumpy() if isinstance(result, Tensor) else result
        if not np.allclose(values, expected, rtol=1e-2):
            raise ValueError(f"{case.name}: the result differs from NumPy's; please report this")
    return {
        "name": case.name,
        "seconds": seconds,
        "numpy_seconds": numpys,
        "ratio": numpys and seconds / numpys,
        "rate": case.work / seconds / 1e9 if case.unit else None,
        "unit": case.unit,
    }


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-4 else f"{seconds * 1e3:.2f} ms"


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    return (
        row["name"],
        _duration(row["seconds"]),
        f"{row['rate']:.1f} {row['unit']}" if row["unit"] else "",
        _duration(row["numpy_seconds"]) if row["ratio"] else "",
        f"{row['ratio']:.2f}" if row["ratio"] else "",
    )
