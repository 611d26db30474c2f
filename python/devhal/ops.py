"""The built-in ops. Each is queued on the current stream of its operands' device.

Broadcasting and promotion are NumPy 2's. A NumPy operand is copied.
"""

from devhal._core import (
    abs,
    add,
    cast,
    div,
    empty,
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
)

__all__ = [
    "abs",
    "add",
    "bmm",
    "cast",
    "div",
    "empty",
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
]

mm = matmul
bmm = matmul
