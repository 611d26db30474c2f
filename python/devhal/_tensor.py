"""MindSpore's and PyTorch's function for making a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING

from devhal._core import Context, DType, Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


def tensor(
    input_data: Tensor | ArrayLike,
    dtype: DType | DTypeLike | None = None,
    *,
    device: Context | str | None = None,
) -> Tensor:
    """A new tensor with a copy of the data, as `Tensor(input_data, dtype, device=device)` is."""
    return Tensor(input_data, dtype, device=device)
