"""The parts of the tensor layer that are in Python."""

from __future__ import annotations

import weakref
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


_loans: dict[int, object] = {}


def keep_loan(lender: Tensor, loan: object) -> None:
    """Keep `loan`, in place of the tensor's earlier one, until the tensor object is gone."""
    if id(lender) not in _loans:
        weakref.finalize(lender, _loans.pop, id(lender), None).atexit = False
    _loans[id(lender)] = loan
