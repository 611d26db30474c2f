"""Times one array library for compare.py: reads a case's key per line, prints seconds per call.

It runs in the library's own Python, so it needs only NumPy and that library.
"""

from __future__ import annotations

import importlib
import sys
import time
import timeit
from typing import Any

import numpy as np

# The expression, and the shapes of a and b.
CASES: dict[str, tuple[str, tuple[int, ...], tuple[int, ...]]] = {
    "tiny": ("a + b", (2, 2), (2, 2)),
    "elementwise": ("a + b", (16 << 20,), (16 << 20,)),
    "matmul-64": ("a @ b", (64, 64), (64, 64)),
    "matmul-256": ("a @ b", (256, 256), (256, 256)),
    "matmul-large": ("a @ b", (1024, 2048), (2048, 4096)),
    "linear-up": ("a @ b", (1000, 384), (384, 1536)),
    "linear-down": ("a @ b.mT", (1000, 1536), (384, 1536)),
    "linear-short": ("a @ b.mT", (64, 384), (1536, 384)),
    "attention-scores": ("a @ b.mT", (96, 128, 32), (96, 128, 32)),
    "attention-values": ("a @ b", (96, 128, 128), (96, 128, 32)),
}
SAMPLE_SECONDS = 0.08


def prepare(library: str, key: str) -> timeit.Timer:
    """A timer for a case whose every result is complete before the next call."""
    expression, *shapes = CASES[key]
    random = np.random.default_rng(0)
    arrays = [random.random(shape, np.float32) for shape in shapes]
    module = importlib.import_module("mlx.core" if library == "mlx" else library)
    names: dict[str, Any] = {}
    statement = f"c = {expression}"
    if library == "devhal":
        convert, names["wait"] = module.Tensor, module.current_stream().synchronize
        names["matmul"] = module.ops.matmul
        statement = statement.replace("a @ b.mT", "matmul(a, b, transpose_b=True)") + "; wait()"
    elif library == "mlx":
        module.set_default_device(module.cpu)
        convert, names["wait"] = module.array, module.eval
        statement = statement.replace(".mT", ".swapaxes(-1, -2)") + "; wait(c)"
    else:
        convert = module.tensor if library == "torch" else module.array
    names["a"], names["b"] = map(convert, arrays)
    exec(statement, names)
    expected = eval(expression, {"a": arrays[0], "b": arrays[1]})
    np.testing.assert_allclose(np.asarray(names.pop("c")), expected, rtol=1e-3)
    return timeit.Timer(statement + "; del c", globals=names)


def let_threads_sleep() -> None:
    """Returns once this process uses no CPU, so that its spinning does not slow the next."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.001:
            return


def main() -> None:
    library = sys.argv[1]
    current: tuple[str, timeit.Timer, int] | None = None
    for line in sys.stdin:
        key = line.strip()
        if current is None or current[0] != key:
            timer, calls = prepare(library, key), 1
            while timer.timeit(calls) < SAMPLE_SECONDS:
                calls *= 2
            current = key, timer, calls
        _, timer, calls = current
        timer.timeit(max(1, calls // 8))  # Wakes the threads and warms the caches.
        seconds = timer.timeit(calls) / calls
        let_threads_sleep()
        print(seconds, flush=True)


if __name__ == "__main__":
    main()
