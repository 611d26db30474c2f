"""The built-in ops. Each is queued on `stream=`, or on the current stream of its operands' device.

Broadcasting and promotion are NumPy 2's. A NumPy operand is copied. `stream` must belong to the
operands' device. `mm` and `bmm` are other names for `matmul`.

With `out=`, the result is written into that tensor, which is returned. It has the result's shape
and device, and may overlap the operands. As with `+=`, the result is converted to the dtype of
`out`, unless that is of a lower kind, such as an integer for a float.

The functions that make tensors, such as `zeros`, take their default dtype and device from `out`,
and otherwise their device from `stream`. A `dtype` that is given with `out`, to them or to `cast`,
must be that of `out`.
"""

from __future__ import annotations

from collections.abc import Sequence

from devhal._core import (
    DType,
    Tensor,
    abs,
    add,
    cast,
    div,
    empty,
    empty_like,
    exp,
    full,
    matmul,
    maximum,
    mul,
    neg,
    ones,
    relu,
    sub,
    sum,
    zeros,
    zeros_like,
)

__all__ = [
    "Ones",
    "abs",
    "add",
    "bmm",
    "cast",
    "div",
    "empty",
    "empty_like",
    "exp",
    "full",
    "matmul",
    "maximum",
    "mm",
    "mul",
    "neg",
    "ones",
    "relu",
    "sub",
    "sum",
    "zeros",
    "zeros_like",
]

mm = matmul
bmm = matmul


class Ones:
    """MindSpore's form of `ones`: `Ones()(shape, dtype)`."""

    def __call__(self, shape: int | Sequence[int], dtype: DType) -> Tensor:
        return ones(shape, dtype)
