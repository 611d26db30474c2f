"""Numba's compiled functions on a stream. `make test-peers` runs these."""

import numba
from numba.types import CPointer, float32, int32, int64

import devhal
from support import assert_holds


def test_a_cfunc_is_launched_with_addresses_and_a_size():
    @numba.cfunc(int32(CPointer(float32), CPointer(float32), int64))
    def running_total(x, y, size):
        numba.carray(y, size)[:] = numba.carray(x, size).cumsum()
        return 0

    y = devhal.empty(4)
    devhal.Stream().launch(running_total, reads=[devhal.ones(4)], writes=[y])
    assert_holds(y, [1, 2, 3, 4])
