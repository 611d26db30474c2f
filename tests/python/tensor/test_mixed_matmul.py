"""Products of float32 and halves, which make no whole copy of the larger side."""

import itertools

import numpy as np
import pytest

import devhal
from devhal import ops


def integers(random, shape, dtype, transposed):
    """Small ones, so that every order of summing gives the same."""
    values = random.integers(-2, 3, shape, np.int8)
    stored = np.ascontiguousarray(values.swapaxes(-1, -2)) if transposed else values
    return values.astype(np.float32), devhal.Tensor(stored.astype(np.float32), dtype)


def check(left, right, dtypes, flips):
    random = np.random.default_rng(0)
    (x, a), (y, b) = map(integers, [random] * 2, (left, right), dtypes, flips)
    result = ops.matmul(a, b, transpose_a=flips[0], transpose_b=flips[1])
    assert result.dtype == (dtypes[0] if dtypes[0] == dtypes[1] else devhal.float32)
    np.testing.assert_array_equal(result.asnumpy(), devhal.Tensor(x @ y, result.dtype).asnumpy())


@pytest.mark.parametrize("half", [devhal.bfloat16, devhal.float16])
@pytest.mark.parametrize("flips", list(itertools.product([False, True], repeat=2)))
def test_every_arrangement_is_exact(half, flips):
    sizes = [
        (1, 75, 29),
        (2, 32, 12),
        (3, 41, 1),
        (7, 97, 27),
        (24, 64, 5),
        (25, 33, 40),
        (5, 3, 2),
    ]
    for (m, k, n), dtypes in itertools.product(
        sizes, [("float32", half), (half, "float32"), (half, half)]
    ):
        check((m, k), (k, n), dtypes, flips)
    check((2, 3, 40), (2, 40, 13), ("float32", half), flips)
    check((2, 1, 13, 40), (3, 40, 1), (half, "float32"), flips)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_large_side_is_converted_in_parts(flip, rows):
    check((rows, 1030), (1030, 4100), ("float32", "bfloat16"), (False, flip))
    check((4100, 1030), (1030, rows), ("bfloat16", "float32"), (flip, False))


def test_a_long_row_is_summed_in_pieces():
    check((2, 40000), (40000, 3), ("float32", "bfloat16"), (False, True))


def test_the_weight_is_not_copied():
    weight, row = devhal.ones((4096, 3072), "bfloat16"), devhal.ones((1, 3072))
    with devhal.use_mem_pool(devhal.MemPool(limit="17MiB")):
        assert ops.matmul(row, weight, transpose_b=True)[0][-1].item() == 3072
