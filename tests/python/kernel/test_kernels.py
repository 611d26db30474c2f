"""Users' kernels mean the same on every device that compiles them."""

import copy
import json
import math
import pickle
import threading

import numpy as np
import pytest

import devhal
from devhal import Kernel, Tensor
from support import DEVICE, OTHER, TARGET, Gate, assert_holds, fail, run_python

axpy = Kernel("axpy(const T* x, T* y, float a)", "y[i] += a * x[i];")
iota = Kernel("iota(out float* y)", "y[i] = i;")
softmax = Kernel(
    "softmax(const float* x, out float* y, int64 n)",
    """
    float top = max_over(j, n, x[i * n + j]);
    float total = sum_over(j, n, exp(x[i * n + j] - top));
    for_lanes(j, n) y[i * n + j] = exp(x[i * n + j] - top) / total;
    """,
)


def normal(*shape):
    return np.random.default_rng(7).standard_normal(shape, np.float32)


def poisoned(count):
    tensor, host = devhal.empty(count), devhal.empty(count, device="cpu")
    devhal.current_stream().enqueue(fail, writes=[tensor, host])
    with pytest.raises(devhal.DeviceError, match="boom"):
        devhal.synchronize()
    return tensor


@pytest.mark.parametrize("count", [1, 5, 1023, 1025, 40_001])
def test_each_item_runs_once_and_no_other_does(count):
    x, y = np.arange(1, count + 4, dtype=np.float32), devhal.ones(count + 3)
    axpy(Tensor(x), y, 2, items=count)
    assert_holds(y, [*(1 + 2 * x[:count]), 1, 1, 1])


@pytest.mark.parametrize("columns", [1, 33, 700])
def test_the_lanes_of_a_group_share_its_loops(columns):
    x = 30 * normal(3, columns)
    x[0, 1:] = -np.inf
    expected = np.exp(x - x.max(1, keepdims=True), dtype=np.float64)
    source, y = Tensor(x), devhal.empty(x.shape)
    softmax(source, y, columns, groups=3)
    softmax(source, source, columns, groups=3)
    np.testing.assert_allclose(y.asnumpy(), expected / expected.sum(1, keepdims=True), 1e-5, 1e-37)
    assert_holds(source, y.asnumpy())


def test_lanes_see_each_others_stores_with_no_barrier_of_the_users():
    turn = Kernel(
        "turn(float* y, out float* first, int n)",
        """
        group_array(float, copy, 600);
        float old = y[i * n];
        for (int round = 0; round < 3; ++round) {
          for_lanes(j, n) copy[j] = y[i * n + j];
          for_lanes(j, n) y[i * n + j] = copy[(j + 77) % n];
        }
        group_barrier();
        once { first[i] = old; y[i * n + 300] += 1000; }
        for_lanes(j, 1) first[i] += y[i * n + 300];
        """,
    )
    x = np.arange(1200, dtype=np.float32).reshape(2, 600)
    y, first = Tensor(x), devhal.empty(2)
    turn(y, first, 600, groups=2)
    expected = np.roll(x, -231, 1)
    expected[:, 300] += 1000
    assert_holds(y, expected)
    assert_holds(first, x[:, 0] + expected[:, 300])


def test_a_reduction_within_a_loop_an_item_or_a_helper_is_one_lanes_own():
    w, x = np.arange(5 * 70).reshape(5, 70) % 7, np.arange(70) % 3
    signature = "nest(const int64* w, const int64* x, out int64* y, int64 n)"
    header = "inline int64 triangle(int64 n) { return sum_over(k, n + 1, k); }"
    dot = "sum_over(k, n, w[j * n + k] * x[k])"
    y = devhal.empty(6, devhal.int64)
    body = f"for_lanes(j, 5) y[j] = {dot}; int64 top = max_over(j, 5, {dot}); once y[5] = top;"
    Kernel(signature, body)(Tensor(w), Tensor(x), y, 70, groups=1)
    assert_holds(y, [*(w @ x), (w @ x).max()])
    body = f"const int64 j = i; y[i] = {dot} + triangle(4);"
    Kernel(signature, body, header=header)(Tensor(w), Tensor(x), y[:5], 70, items=5)
    assert_holds(y[:5], w @ x + 10)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint64])
def test_reductions_pass_a_nan_on_and_start_from_their_identity(dtype):
    reduce = Kernel(
        "reduce(const T* x, out T* y, int64 n)",
        """
        T total = sum_over(j, n, x[j]), top = max_over(j, n, x[j]), least = min_over(j, n, x[j]);
        once { y[0] = total; y[1] = top; y[2] = least; }
        """,
    )
    x = (np.arange(300) - (0 if dtype is np.uint64 else 400)).astype(dtype)
    y = Tensor(np.zeros(3, dtype))
    reduce(Tensor(x), y, 300, groups=1)
    assert_holds(y, [x.sum(), x.max(), x.min()])
    reduce(Tensor(x[:0]), y, 0, groups=1)
    if dtype is not np.float32:
        assert y.tolist() == [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
        return
    assert_holds(y, [0, -np.inf, np.inf])
    for place in (0, 150, 299):
        reduce(Tensor(np.where(np.arange(300) == place, np.nan, x)), y, 300, groups=1)
        assert_holds(y, [np.nan] * 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_tanh_and_erf_are_accurate_and_keep_nan_and_infinity(dtype):
    three = Kernel(
        "three(const T* x, out T* a, out T* b, out T* c)",
        "a[i] = exp(x[i]); b[i] = tanh(x[i]); c[i] = erf(x[i]);",
    )
    sizes = [*np.geomspace(1e-30, 800, 1500), *np.linspace(0, 7, 1500), np.inf, np.nan]
    x = np.array([*sizes, *np.negative(sizes)], dtype)
    results = [Tensor(x) for _ in range(3)]
    three(Tensor(x), *results, items=len(x))
    wide = x.astype(np.longdouble)
    with np.errstate(over="ignore"):
        expected = [np.exp(wide).astype(dtype), np.tanh(wide), [math.erf(each) for each in x]]
    kind = np.finfo(dtype)
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual.asnumpy(), wanted, 5 * kind.eps, kind.smallest_normal)
    assert np.abs(results[2].asnumpy()[~np.isnan(x)]).max() == 1


def test_a_long_sum_stays_accurate():
    y, count = devhal.empty(1), 1 << 20
    Kernel("add(out float* y, int n)", "float s = sum_over(j, n, 0.1f); once y[0] = s;")(
        y, count, groups=1
    )
    assert y.item() == pytest.approx(count / 10, 1e-5)


def test_plain_c_means_the_same_to_every_compiler():
    header = """
        const float EPS = 0.25f;  // Isn't "local".
        static const int table[2] = {3, 4};
        #define TWICE(half) (2 * (half))
        float clamp(float new) { const float top = 6; return fmin(new, top); }
        float run(float x) { return x; } float round(float x) { return -x; }
    """
    cases = {
        "(i + 2) * 0x9E3779B97F4A7C15ULL >> 50": 3867,
        "sizeof(unsigned long long) + sizeof(1ll)": 16,
        "EPS + table[i + 1] + TWICE(local)": 10.25,
        "clamp(7) + run(1) + round(5)": 2,
        "pow(2, local) + fmin(1.5f, 6) + fma(2, 0.5f, 1)": 11.5,
        "sqrt (kernel) + expf(0) + cos": 4,
        "abs(i - 2) - 3 + abs(-0.5f)": -0.5,
        "floor(M_PI) + linux + min": 6,
    }
    body = "int local = 3, linux = 1, min = 2; float cos = cos(0);\n"
    body += "".join(f"y[{k}] = {text};\n" for k, text in enumerate(cases))
    y = devhal.empty(len(cases))
    Kernel("plain(out float* y, int kernel)", body, header=header)(y, 4, items=1)
    np.testing.assert_allclose(y.asnumpy(), list(cases.values()), 1e-6)
    with pytest.raises(ValueError, match=r"y\[0\] = exp\(mix\(1.f"):
        Kernel("unlisted(out float* y)", "y[0] = exp(mix(1.f, 2.f, 3.f));")(y, items=1)


@pytest.mark.parametrize(
    "loop", ["for_lanes(j, 4) s += x[j];", "once { float t = 1; if (t) ++s; }", "once s = 1;"]
)
def test_lanes_may_not_assign_to_a_variable_from_outside_their_loop(loop):
    kernel = Kernel("total(float* x)", f"float s = 0;\n{loop}\nonce x[0] = s;")
    with pytest.raises(ValueError, match=r"line 2 of its body assigns to s.*sum_over"):
        kernel(devhal.ones(4), groups=1)


def test_every_function_in_the_manual_exists():
    unary = (
        "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh "
        "erf erfc lgamma fabs floor ceil trunc isnan isinf isfinite"
    )
    cases = {
        f"{name}(a)": getattr(math, name, getattr(np, name, None))(0.7) for name in unary.split()
    }
    cases |= {f"{name}(a, b)": getattr(math, name)(0.7, 2) for name in ("pow", "hypot", "atan2")}
    cases |= {"rsqrt(b)": 0.5**0.5, "round(a)": 1, "rint(a)": 1, "fmod(b, a)": 0.6}
    cases |= {
        "copysign(a, -b)": -0.7,
        "fma(a, b, b)": 3.4,
        "fmin(a, NAN)": 0.7,
        "fmax(NAN, a)": 0.7,
    }
    cases |= {"max(a, 0)": 0.7, "min(i, -3)": -3, "max(a, NAN)": np.nan, "min(NAN, a)": np.nan}
    cases |= {"-INFINITY": -np.inf, "max(min(a, b), max(0, b))": 2}
    body = "".join(f"y[{k}] = {call};" for k, call in enumerate(cases))
    y = devhal.empty(len(cases))
    Kernel("all(out float* y, float a, float b)", body)(y, 0.7, 2, items=1)
    np.testing.assert_allclose(y.asnumpy(), list(cases.values()), 1e-5)


@pytest.mark.parametrize("dtype", [devhal.float16, devhal.bfloat16, devhal.int8])
def test_load_and_store_convert_as_cast_does(dtype):
    both = Kernel(
        "both(const float* x, out T* y, out float* z, T a)",
        "store(y, i, x[i]); z[i] = load(y, i) + a;",
    )
    values = [0, 1.5, -100.7]
    if dtype is not devhal.int8:
        values += [*normal(200) * np.geomspace(1e-9, 1e6, 200), 65519, 65520, np.inf, np.nan]
    x = Tensor(np.float32(values))
    y, z = devhal.empty(len(x), dtype), devhal.empty(len(x))
    both(x, y, z, 1, items=len(x))
    expected = devhal.ops.cast(x, dtype).asnumpy()
    assert_holds(y, expected)
    assert_holds(z, expected.astype(np.float32) + 1)


def test_numbers_arrive_as_their_declared_types():
    types = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "uint16",
        "int",
        "uint32",
        "int64",
        "uint64",
        "float",
        "double",
        "N",
    ]
    numbers = [True, -128, 255, -3, 65535, np.int64(-7), 2**32 - 1, -(2**40), 2**63, 2, 0.1, 2.5]
    parameters = ", ".join(f"{kind} p{k}" for k, kind in enumerate(types))
    body = "".join(f"y[{k}] = p{k};" for k in range(len(types)))
    y = devhal.empty(len(types), devhal.float64)
    Kernel(f"numbers(out double* y, {parameters})", body)(y, *numbers, items=1)
    assert y.tolist() == numbers


@pytest.mark.parametrize("number", [2.0, 2, np.float32(2), np.float64(2), np.uint8(2)])
def test_any_kind_of_number_serves_for_a_float(number):
    y = devhal.ones(2)
    axpy(y, y, number, items=2)
    assert_holds(y, [3, 3])


def test_views_and_empty_tensors_are_arguments():
    y = devhal.zeros(9)
    iota(y[3:6], items=3)
    axpy(y[4:6], y[7:], 2, items=2)
    axpy(y[:0], y[:0], 2, items=0)
    assert_holds(y, [0, 0, 0, 0, 1, 2, 0, 2, 4])


def test_kernels_of_one_name_each_run_their_own_source():
    y = devhal.empty(1)
    for number in (1, 2):
        Kernel("same(out float* y)", "y[0] = NUMBER;", header=f"#define NUMBER {number}")(
            y, items=1
        )
        assert y.item() == number


def test_a_kernel_and_its_tensors_may_be_dropped_while_it_is_queued():
    y = devhal.zeros(3)
    with Gate(devhal.current_stream()):
        Kernel(axpy.signature, "y[i] += a * x[i];")(devhal.ones(3), y, 5, items=3)
        devhal.full(3, 9.0, stream=devhal.Stream())
    assert_holds(y, [5] * 3)


def test_a_call_is_ordered_by_its_signature():
    first, second = devhal.Stream(), devhal.Stream()
    x, y, z = devhal.ones(3), devhal.zeros(3), devhal.zeros(3)
    axpy(x, z, 0, items=3)
    devhal.synchronize()
    with Gate(first):
        axpy(x, y, 1, items=3, stream=first)
        axpy(x, z, 1, items=3, stream=second)
        second.synchronize()  # Two readers do not wait for each other.
        iota(x, items=3, stream=second)
        axpy(y, z, 10, items=3, stream=second)
        assert not second.query()
    assert (x.tolist(), y.tolist(), z.tolist()) == ([0, 1, 2], [1] * 3, [11] * 3)


def test_poison_skips_a_kernel_that_reads_it_and_out_clears_it():
    bad, y = poisoned(3), devhal.ones(3)
    axpy(y, bad, 1, items=3)
    axpy(bad, y, 1, items=3)
    for spoiled in (bad, y):
        with pytest.raises(devhal.DeviceError, match=r"never computed.*boom"):
            spoiled.asnumpy()
    iota(bad, items=3)
    assert_holds(bad, [0, 1, 2])


def test_a_target_runs_its_own_body_and_its_own_grid():
    where = Kernel(
        "where(out int* y)",
        cpu="std::array<int, 1> k{int(i)}; y[i] = 100 + k[0];",
        cuda="int k = threadIdx.y * 2 + blockIdx.x; y[k] = 200 + k;",
        opencl="int2 k = (int2)(get_local_id(1), get_group_id(0)); y[k.x*2+k.y] = 300 + k.x*2+k.y;",
        header="#ifdef DEVHAL_CPU\n#include <array>\n#include <cmath>\n#endif",
    )
    y = devhal.empty(6, devhal.int32)
    where(y, items=6, grid=2, block=(1, 3))
    assert_holds(y, np.arange(6) + {"CPU": 100, "GPU": 200, "OpenCL": 300}[TARGET])
    if TARGET != "CPU":
        with pytest.raises(ValueError, match="block .*at most"):
            where(y, grid=1, block=(1024, 1024))


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("", "expected the kernel's name"),
        ("f", r"expected '\('"),
        ("f(float* x", r"expected '\)'"),
        ("f(float* x,)", "expected a parameter's type"),
        ("f(float*)", "expected a parameter's name"),
        ("f(float** x)", "expected a parameter's name"),
        ("f(long n)", "long. is not a type"),
        ("f(complex64* x)", "view"),
        ("f(out int n)", "only a tensor can be out"),
        ("f(int n, int n)", "two parameters are named n"),
        ("f(int i)", "name i is reserved"),
        ("f(T* x, int T)", "both a type and a parameter"),
        ("f(); system(0)", "nothing after the parameters"),
        ("$(f)\x1b()", r"\\x1b"),
        (f"f({','.join(f'int p{k}' for k in range(49))})", "more than 48"),
    ],
)
def test_a_wrong_signature_says_what_is_wrong(signature, message):
    with pytest.raises(ValueError, match=message):
        Kernel(signature, "")


def test_a_wrong_call_raises_with_the_cause_and_queues_nothing():
    x, y = devhal.ones(2), devhal.zeros(2)
    count = Kernel("count(out int* y, int8 n)", "y[i] = n;")
    whole, frozen = devhal.empty(2, devhal.int32), np.ones(2, np.float32)
    frozen.flags.writeable = False
    one = {"items": 1}
    for kernel, arguments, keywords, error, message in [
        (axpy, (x, y), one, TypeError, "has 2 arguments.* has 3"),
        (axpy, (x, 1, 1), one, TypeError, "y must be a Tensor"),
        (axpy, (x, y, x), one, TypeError, "a must be a number"),
        (axpy, (np.ones(2), y, 1), one, TypeError, "argument 1 must be a Tensor.*ndarray"),
        (axpy, (x, y, "1"), one, TypeError, "argument 3.*not str"),
        (axpy, (x, whole, 1), one, TypeError, "y must hold float32, as an earlier T does"),
        (axpy, (x.view(devhal.complex64), y, 1), one, TypeError, "complex64.*view"),
        (axpy, (x.to(OTHER), y, 1), one, ValueError, "y is on .* earlier tensor is on"),
        (axpy, (x, devhal.from_dlpack(frozen, copy=False), 1), one, ValueError, "y is read-only"),
        (axpy, (x, y, 1e60), one, OverflowError, "for a, .*float32"),
        (count, (whole, 128), one, OverflowError, "for n, .*128.*int8"),
        (count, (whole, 1.0), one, TypeError, "n is int8, so it takes an integer"),
        (axpy, (x, y, 1), {}, ValueError, "give items= or groups="),
        (axpy, (x, y, 1), {"items": 1, "groups": 1}, ValueError, "not both"),
        (axpy, (x, y, 1), {"items": -1}, ValueError, "items is -1"),
        (axpy, (x, y, 1), {"items": 2.0}, TypeError, "items must be an int"),
        (axpy, (x, y, 1), {"grid": 1}, ValueError, "together"),
        (axpy, (x, y, 1), {"grid": 1, "block": 1}, ValueError, "serves only a body of"),
        (axpy, (x, y, 1), {"grid": 1, "block": 0}, ValueError, "block has the extent 0"),
        (axpy, (x, y), {"a": 1, "items": 1}, TypeError, "no keyword 'a'"),
        (axpy, (x, y, 1), {"stream": devhal.Stream(device=OTHER), **one}, ValueError, "belongs"),
    ]:
        with pytest.raises(error, match=f"^{kernel.name}: .*{message}"):
            kernel(*arguments, **keywords)
    assert_holds(y, [0, 0])
    with pytest.raises(TypeError, match="initialised"):
        Kernel.__new__(Kernel)(items=1)
    with pytest.raises(ValueError, match=f"no body for {DEVICE.device_type}"):
        Kernel("f()", **{"cuda" if TARGET == "CPU" else "cpu": ""})(items=1)


@pytest.mark.parametrize("part", ["body", "header"])
def test_a_compile_error_raises_at_each_call_with_the_users_line(part):
    wrong = "\ntypedef int unused;\n  float other = missing; // \x1b[2J\n"
    kernel = Kernel("broken(out float* y)", **{"body": "", part: wrong})
    for _ in range(2):
        with pytest.raises(ValueError, match=f"line 3 of its {part}:\n +float other") as raised:
            kernel(devhal.empty(1), items=1)
        assert "\x1b" not in str(raised.value)


def test_threads_may_share_a_kernel_from_its_first_call():
    double = Kernel("twice(float* y)", "y[i] *= 2;")
    tensors, start = [devhal.ones(5000) for _ in range(4)], threading.Barrier(4)

    def work(y):
        stream = devhal.Stream(device=DEVICE)
        start.wait()
        for _ in range(10):
            double(y, items=5000, stream=stream)

    threads = [threading.Thread(target=work, args=(y,)) for y in tensors]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [set(y.tolist()) for y in tensors] == [{1024}] * 4


def test_a_kernel_survives_pickling_and_copying():
    # A pickle of format 1.
    stored = b"cdevhal._pickle\nload_kernel\n(I1\nViota(out float* y)\nVy[i] = i;\nV\nNNNtR."
    for twin in (pickle.loads(pickle.dumps(iota)), copy.deepcopy(iota), pickle.loads(stored)):
        y = devhal.empty(2)
        twin(y, items=2)
        assert (repr(twin), y.tolist()) == ("Kernel('iota(out float* y)')", [0, 1])
    with pytest.raises(pickle.UnpicklingError, match="upgrade devhal"):
        pickle.loads(stored.replace(b"I1", b"I2"))


def test_traces_and_race_reports_name_a_kernel(tmp_path):
    printed = run_python(f"""
        iota = devhal.Kernel("iota(out float* y)", "y[i] = i;")
        y = devhal.empty(4)
        with devhal.trace({str(tmp_path / "trace.json")!r}):
            iota(y, items=4)
            devhal.synchronize()
        devhal.configure(hazards="check")
        iota(y, items=4)
        try:
            iota(y, items=4, stream=devhal.Stream())
        except devhal.RaceError as error:
            print(error)
    """)
    assert printed.count("iota") >= 2
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "iota" in [event["name"] for event in events]
