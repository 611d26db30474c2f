"""Prints how late `await` returns, and what a C function's launch costs beside a Python one's."""

from __future__ import annotations

import asyncio
import ctypes
import statistics
import threading
import time
from collections.abc import Callable, Sequence

import devhal

LAUNCHES = 1000  # Fewer than a stream holds, so that no launch waits.
TURNS = 101


async def lateness(slow_requests: int) -> list[float]:
    """Microseconds from the end of a 2 ms function until its waiter runs, for each of the turns."""
    gate, fast = threading.Event(), devhal.Stream()
    slow = [devhal.Stream() for _ in range(slow_requests)]
    for stream in slow:
        stream.launch(gate.wait)
    pending = asyncio.gather(*slow)
    ends: list[float] = []
    late = []

    def request() -> None:
        time.sleep(0.002)
        ends.append(time.perf_counter())

    for _ in range(TURNS):
        fast.launch(request)
        await fast
        late.append((time.perf_counter() - ends[-1]) * 1e6)
    gate.set()
    await pending
    return late


def launch_time(function: Callable[..., object], args: Sequence[object]) -> tuple[float, float]:
    """Nanoseconds to queue the function on two tensors behind a gate, and to queue and run it."""
    stream, gate = devhal.Stream(), threading.Event()
    reads, writes = [devhal.zeros(4)], [devhal.zeros(4)]
    stream.launch(gate.wait)
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        stream.launch(function, reads, writes, args=args)
    queued = time.perf_counter() - start
    gate.set()
    stream.synchronize()
    return queued / LAUNCHES * 1e9, (time.perf_counter() - start) / LAUNCHES * 1e9


def in_c(*rest: type) -> Callable[..., object]:
    """A function of the C library that only reads its first two arguments."""
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, *rest)
    return signature(("strcmp", ctypes.CDLL(None)))


def main() -> None:
    late = asyncio.run(lateness(8))
    print(
        f"await, with 8 slow requests pending: {statistics.median(late):.0f} us late at the median,"
        f" {max(late):.0f} us at worst (target 1,000 us)\n"
    )
    cases: dict[str, tuple[Callable[..., object], Sequence[object]]] = {
        "None": (in_c(), ()),
        "An integer and a float": (in_c(ctypes.c_int64, ctypes.c_float), (4, 0.5)),
        "An address": (in_c(ctypes.c_void_p), (4096,)),
        "`byref(x)`": (in_c(ctypes.c_void_p), (ctypes.byref(ctypes.c_int()),)),
    }
    print("| `args` | Queued: C, Python, ratio | Queued and run (target 1x) |\n|---|---|---|")
    for name, (function, args) in cases.items():
        turns = [
            launch_time(function, args) + launch_time(lambda *_: None, args) for _ in range(TURNS)
        ]
        times = [statistics.median(each) for each in zip(*turns, strict=True)]
        pairs = zip(times[:2], times[2:], strict=True)
        cells = [f"{c:.0f} ns, {python:.0f} ns, {c / python:.2f}x" for c, python in pairs]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
