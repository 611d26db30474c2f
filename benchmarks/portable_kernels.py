"""The work that the kernel and graph benchmarks time, on whichever device is current."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from devhal import Kernel, Tensor

TINY_OPS = 200

axpy = Kernel("axpy(const T* x, T* y, float a)", "y[i] += a * x[i];")
softmax = Kernel(
    "softmax(const float* x, out float* y, int64 n)",
    """
    float top = max_over(j, n, x[i * n + j]);
    for_lanes(j, n) y[i * n + j] = exp(x[i * n + j] - top);
    float factor = 1 / sum_over(j, n, y[i * n + j]);
    for_lanes(j, n) y[i * n + j] *= factor;
    """,
)
# The manual's, which stores once but computes each exp twice.
short_softmax = Kernel(
    "softmax(const float* x, out float* y, int64 n)",
    """
    float top = max_over(j, n, x[i * n + j]);
    float total = sum_over(j, n, exp(x[i * n + j] - top));
    for_lanes(j, n) y[i * n + j] = exp(x[i * n + j] - top) / total;
    """,
)
layer_norm = Kernel(
    "layer_norm(const float* x, const float* scale, const float* shift, out float* y, int64 n)",
    """
    float mean = sum_over(j, n, x[i * n + j]) / n;
    float variance = sum_over(j, n, (x[i * n + j] - mean) * (x[i * n + j] - mean)) / n;
    float factor = rsqrt(variance + 1e-5f);
    for_lanes(j, n) y[i * n + j] = (x[i * n + j] - mean) * factor * scale[j] + shift[j];
    """,
)
gelu = Kernel(
    "gelu(const float* x, out float* y)", "y[i] = 0.5f * x[i] * (1 + erf(x[i] * 0.70710678f));"
)


def inputs(side: int) -> list[NDArray[np.float32]]:
    """A square matrix, and a layer norm's scale and shift."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in ((side, side), side, side)]


def our_calls(x: Tensor, scale: Tensor, shift: Tensor, y: Tensor) -> dict[str, Callable[[], Any]]:
    side = len(x)
    return {
        "Softmax": partial(softmax, x, y, side, groups=side),
        "Softmax, exp twice": partial(short_softmax, x, y, side, groups=side),
        "Layer norm": partial(layer_norm, x, scale, shift, y, side, groups=side),
        "GELU": partial(gelu, x, y, items=side * side),
    }


def peer_name(name: str) -> str:
    """The peers have one form of each."""
    return name.partition(",")[0]


def torch_calls(torch: Any, x: Any, scale: Any, shift: Any, y: Any) -> dict[str, Callable[[], Any]]:
    """They write into `y` too, where PyTorch has such a form that makes no copy."""
    return {
        "Softmax": partial(torch.softmax, x, 1, out=y),
        "Layer norm": partial(torch.nn.functional.layer_norm, x, (len(x),), scale, shift),
        "GELU": partial(torch.nn.functional.gelu, x, out=y),
    }


def tiny_ops(a: Any, b: Any) -> Any:
    """A chain of `TINY_OPS` ops, on any library's arrays."""
    for _ in range(TINY_OPS // 2):
        a = a * b + b
    return a
