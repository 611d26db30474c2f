"""What the conformance suite's small cases do not reach: large kernels, and CLBlast."""

import numpy as np
import pytest

import devhal
from devhal import ops
from opencl_support import STRICT, check_work_that_spans_many_groups, run_strictly, whole_numbers
from support import assert_holds, run_python


def test_work_that_spans_many_groups_matches_numpy():
    check_work_that_spans_many_groups()


def test_so_it_does_in_the_kernels_for_gpus():
    run_strictly("import opencl_support; opencl_support.check_work_that_spans_many_groups()")


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_each_form_of_kernel_at_a_size_that_a_simulator_can_run(dtype):
    def both(*shape):
        array = whole_numbers((shape[0] + 1, *shape[1:]), dtype, len(shape))
        return array[1:], devhal.Tensor(array)[1:]

    (a, x), (b, y) = both(3, 5, 71), both(5, 1)
    assert_holds(ops.relu(x - y), np.maximum(a - b, 0))
    x *= x
    assert_holds(x, a * a)
    for shape in [(3, 70, 1), (1, 2100, 1), (2, 5, 7), (1, 130, 7)]:
        a, x = both(*shape)
        assert_holds(ops.sum(x, axis=1), a.sum(axis=1))
    for m, k, n in [(33, 17, 35), (2, 70, 3)]:
        (a, x), (b, y) = both(2, m, k), both(n, k)
        assert_holds(ops.matmul(x, y, transpose_b=True), a @ b.T)


def test_every_float16_survives_a_round_trip_and_every_tie_rounds_to_even():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    widened = halves.astype(np.float32)
    assert_holds(ops.cast(devhal.Tensor(halves), devhal.float32), widened)
    ties = (widened[:0x7BFF] + widened[1:0x7C00]) / 2
    values = np.concatenate([widened, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    with np.errstate(invalid="ignore"):
        assert_holds(ops.cast(devhal.Tensor(values), devhal.float16), values.astype(np.float16))


@pytest.mark.parametrize(
    ("dtype", "flip_a", "flip_b"),
    [(np.float32, False, False), (np.float32, True, False), (np.float64, False, True)],
)
def test_large_products_match_numpy_whatever_their_outputs_held(dtype, flip_a, flip_b):
    m, k, n = 259, 263, 270
    a = whole_numbers((3, 1, k, m) if flip_a else (3, 1, m, k), dtype)
    b = whole_numbers((2, n, k) if flip_b else (2, k, n), dtype, 1)
    x, y = devhal.Tensor(a)[1:], devhal.Tensor(b)
    spoiled = devhal.full((2, 2, m, n), np.nan, dtype=x.dtype).native_memory()
    product = ops.matmul(x, y, transpose_a=flip_a, transpose_b=flip_b)
    assert product.native_memory() == spoiled
    assert_holds(product, (a.mT if flip_a else a)[1:] @ (b.mT if flip_b else b))


def test_clblast_takes_its_scratch_memory_from_the_pool(allocated):
    a = whole_numbers((1000, 1000), np.float32)
    x = devhal.Tensor(a)
    devhal.reset_max_memory_allocated()
    product = x @ x
    assert devhal.max_memory_allocated() - devhal.memory_allocated() >= 3 * a.nbytes
    assert allocated() < 2.01 * a.nbytes
    assert_holds(product, a @ a)


def test_threads_do_not_race_to_fill_clblasts_cache():
    program = """
        from concurrent.futures import ThreadPoolExecutor
        x = devhal.Tensor(np.ones((256, 256), np.float32))
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(devhal.ops.matmul, [x, x], [x, x]))
    """
    run_strictly(program, DEVHAL_CLBLAST=STRICT)


PRODUCTS = """
    def multiply(size):
        x = devhal.ones((size, size))
        try:
            result = (x @ x).asnumpy()
        except devhal.DeviceError as error:
            return print(error)
        with open("/proc/self/maps") as maps:
            print(result.min(), result.max(), "clblast" in maps.read())
    multiply(100)
    multiply(256)
"""


@pytest.mark.parametrize(("chosen", "loaded"), [("", True), ("none", False)])
def test_clblast_is_loaded_for_the_first_large_product_unless_it_is_turned_off(chosen, loaded):
    printed = run_python(PRODUCTS, DEVHAL_CLBLAST=chosen)
    assert printed == f"100.0 100.0 False\n256.0 256.0 {loaded}"


def test_without_clblast_large_products_use_our_own_kernel(tmp_path):
    (tmp_path / "libclblast.so.1").write_text("not a library")
    assert run_python(PRODUCTS, LD_LIBRARY_PATH=str(tmp_path)).endswith("256.0 256.0 False")


@pytest.mark.parametrize("file", ["/no/such/file.so", "libm.so.6"])
def test_a_wrong_choice_of_clblast_is_an_error(file):
    assert f"DEVHAL_CLBLAST='{file}' is not CLBlast" in run_python(PRODUCTS, DEVHAL_CLBLAST=file)
