"""PoCL under the layer in tests/standins/opencl, which takes the liberties of a GPU's driver."""

import pytest

from opencl_support import STRICT, run_strictly


def test_a_device_without_float64_holds_and_copies_it_but_refuses_to_compute():
    run_strictly("""
        devhal.set_device("OpenCL", 1)
        x = devhal.full(3, 0.1, dtype=devhal.float64)
        assert x.to("opencl:0").asnumpy().tolist() == [0.1] * 3
        for op in (lambda: x + x, lambda: devhal.ops.cast(x, devhal.float32)):
            with pytest.raises(devhal.DeviceError, match="of float64 cannot run on .*cl_khr_fp64"):
                op()
        assert (devhal.ones(2) / 4).asnumpy().tolist() == [0.25] * 2
    """)


def test_the_advice_for_a_float64_that_the_user_never_wrote_works():
    run_strictly("""
        devhal.set_device("OpenCL", 1)
        whole, narrow = devhal.Tensor([1, 2]), devhal.ones(2)
        for op in (lambda x: x / 2, lambda x: x * 0.5, lambda x: x + narrow, devhal.ops.exp):
            with pytest.raises(devhal.DeviceError, match="int64 to float64.*cast them to float32"):
                op(whole)
            assert op(devhal.ops.cast(whole, devhal.float32)).asnumpy().dtype == np.float32
        with pytest.raises(devhal.DeviceError, match="float32 to float64.*on the CPU first"):
            narrow + devhal.ones(2, devhal.float64)
    """)


UNDEFINED_USES = """
        from opencl_support import NativeGate, queue_of
        undefined = ctypes.c_int.in_dll(layer, "strict_undefined_uses")
"""


def test_streams_that_run_at_once_never_write_a_memory_object_that_another_uses():
    program = """
        shared, rows = devhal.ones(1 << 16), devhal.zeros((2, 1 << 16))
        host = devhal.zeros((2, 1 << 16), device="cpu_pinned")
        def step(index):
            row = rows[index]
            row.copy_(host[index])
            row += shared
            row[1:9] = row[9:17] + devhal.ops.sum(row)
            row[20:23] = row[24:27]
            host[index].copy_(row)
        step(0)  # Compiles it.
        devhal.synchronize()
        held, free = devhal.Stream(), devhal.Stream()
        with NativeGate(queue_of(held)):
            for index, stream in enumerate([held, free]):
                with stream:
                    step(index)
            free.synchronize(timeout=30)
        assert host[1][:3].asnumpy().tolist() == [1, 65537, 65537]
        assert undefined.value == 0
    """
    run_strictly(UNDEFINED_USES + program, STRICT_WATCHES_SHARING="1")


def test_clblasts_scratch_is_no_part_of_a_memory_object_that_holds_an_operand():
    program = """
        x = devhal.ones((256, 256))
        (x @ x).asnumpy()
        assert devhal.memory_reserved() == 2 << 20  # One segment has it all.
        assert undefined.value == 0
    """
    run_strictly(UNDEFINED_USES + program, STRICT_WATCHES_SHARING="1", DEVHAL_CLBLAST=STRICT)


@pytest.mark.parametrize(
    ("failures", "copy"),
    [(1, "x.to('opencl:1')"), (99, "x.to('opencl:1')"), (1, "x"), (1, "devhal.Tensor(np.ones(N))")],
)
def test_host_memory_outlasts_a_copy_whose_flush_failed(failures, copy):
    program = f"""
        N = 1 << 20
        x = devhal.ones(N)
        kept = [devhal.empty(N, devhal.float64, device=f"opencl:{{id}}") for id in (0, 1)]
        devhal.synchronize()
        del kept  # So that no new segment's first write meets the failure.
        ctypes.c_int.in_dll(layer, "strict_failing_flushes").value = {failures}
        with pytest.raises(devhal.DeviceError, match="clFlush gave CL_OUT_OF_RESOURCES"):
            {copy}.asnumpy()
        assert not layer.strict_stranded_copy_dangles()
    """
    run_strictly(program, MALLOC_MMAP_THRESHOLD_="65536")


CALLS_THAT_NEED_MEMORY = ["clBuildProgram", "clEnqueueNDRangeKernel", "CLBlastSgemmWithTempBuffer"]


def run_on_a_full_device(call, program, tmp_path):
    setup = """
        x = devhal.Tensor(np.ones((256, 256), np.float32))
        held = [devhal.empty(50 << 20, devhal.uint8) for _ in range(5)]
    """
    run_strictly(
        setup + program,
        STRICT_NEEDS_MEMORY_IN=call,
        DEVHAL_CLBLAST=STRICT,
        DEVHAL_OPENCL_CACHE=str(tmp_path),
    )


@pytest.mark.parametrize("call", CALLS_THAT_NEED_MEMORY)
def test_a_call_that_lacks_memory_says_so_and_works_once_there_is_some(call, tmp_path):
    program = f"""
        with pytest.raises(devhal.DeviceError, match="out of memory.*{call} gave"):
            (x @ x, -x)[{int(call.startswith("cl"))}].asnumpy()
        del held
        devhal.empty_cache()
        x @ x
        assert (-x).asnumpy().max() == -1
    """
    run_on_a_full_device(call, program, tmp_path)


@pytest.mark.parametrize("call", CALLS_THAT_NEED_MEMORY)
def test_a_call_that_lacks_memory_gets_what_is_idle_in_the_pool(call, tmp_path):
    program = """
        del held
        x @ x
        assert (-x).asnumpy().max() == -1
        assert devhal.memory_reserved() < 50 << 20
    """
    run_on_a_full_device(call, program, tmp_path)


def test_an_op_in_place_is_not_repeated_if_only_its_second_launch_lacked_memory(tmp_path):
    program = """
        y, z = (devhal.Tensor(np.ones(shape, np.float32)) for shape in [(2,) * 10, (1, 2) * 5])
        del held
        ctypes.c_int.in_dll(layer, "strict_calls_without_memory").value = 1
        with pytest.raises(devhal.DeviceError, match="out of memory"):
            y += z
            y.asnumpy()
    """
    run_on_a_full_device("clEnqueueNDRangeKernel", program, tmp_path)


def test_a_request_that_cannot_fit_asks_the_driver_only_a_few_times():
    run_strictly("""
        held = [devhal.empty(50 << 20, devhal.uint8) for _ in range(5)]
        created = ctypes.c_int.in_dll(layer, "strict_buffers_created")
        created.value = 0
        with pytest.raises(devhal.OutOfMemoryError):
            devhal.empty(50 << 20, devhal.uint8)
        assert 0 < created.value <= 6
    """)


def test_memory_that_the_driver_would_find_too_late_runs_out_at_the_call():
    run_strictly("""
        MiB = 1 << 20
        held = [devhal.empty(50 * MiB, devhal.uint8) for _ in range(5)]
        with pytest.raises(devhal.OutOfMemoryError, match="opencl:0 is out of memory"):
            devhal.empty(50 * MiB, devhal.uint8)
        del held[1:]  # Only by releasing these can the pool find room.
        held += [devhal.empty(60 * MiB, devhal.uint8) for _ in range(3)]
        free, total = devhal.memory_info()
        assert total - free == devhal.memory_reserved() == 230 * MiB
    """)


def test_a_tensor_beyond_the_largest_buffer_is_refused_with_the_cache_kept():
    run_strictly("""
        devhal.empty(64 << 20, devhal.uint8)
        for device in ("opencl", "cpu_pinned"):
            with pytest.raises(devhal.OutOfMemoryError, match="no block over 64.00 MiB"):
                devhal.empty((64 << 20) + 1, devhal.uint8, device=device)
        assert devhal.memory_reserved() == 64 << 20
    """)


def test_work_starts_though_nobody_waits_for_it():
    run_strictly("""
        import time
        x, seen = devhal.ones(4), devhal.Tensor(np.zeros(4, np.float32), device="cpu_pinned")
        view = np.asarray(seen)
        seen.copy_(x + x)
        deadline = time.monotonic() + 30
        while view[3] != 2:
            assert time.monotonic() < deadline
    """)


def test_results_arrive_from_a_driver_that_hands_them_over_only_in_a_wait():
    run_strictly("""
        ctypes.c_bool.in_dll(layer, "strict_late_reads").value = True
        for value, device in enumerate(["opencl:0", "opencl:1", "cpu_pinned"], 1):
            assert devhal.full(99, float(value)).to(device).asnumpy().tolist() == [value] * 99
    """)


def test_priorities_reach_a_driver_that_has_them():
    printed = run_strictly("""
        for priority, device in [(-5, "opencl:0"), (5, "opencl:1"), (5, "opencl:0")]:
            devhal.Stream(priority, device=device)
            print(ctypes.c_uint64.in_dll(layer, "strict_last_priority").value)
    """)
    assert printed.split() == ["1", "1", "4"]  # High, unchanged, low.


def test_programs_are_kept_on_disk_and_a_damaged_one_is_compiled_again(tmp_path):
    program = """
        compiled = ctypes.c_int.in_dll(layer, "strict_programs_from_source")
        print(str(-devhal.Tensor([1.0])), compiled.value)
    """
    assert run_strictly(program, DEVHAL_OPENCL_CACHE=str(tmp_path)) == "[-1.] 1"
    assert run_strictly(program, DEVHAL_OPENCL_CACHE=str(tmp_path)) == "[-1.] 0"
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert run_strictly(program, DEVHAL_OPENCL_CACHE=str(tmp_path)) == "[-1.] 1"


def test_a_failed_command_fails_its_device_and_no_other():
    run_strictly("""
        from opencl_support import queue_of
        x, other = devhal.ones(4), devhal.Tensor([1.0], device="opencl:1")
        context = queue_of(devhal.current_stream()).context
        devhal.synchronize()
        ctypes.c_void_p.in_dll(layer, "strict_failing_context").value = context.int_ptr
        with pytest.raises(devhal.DeviceError, match="opencl:0 has failed.*CL_OUT_OF_RESOURCES"):
            (x + x).asnumpy()
        with pytest.raises(devhal.DeviceError, match="opencl:0 has failed"):
            x.to("opencl:1")
        assert other.asnumpy() == 1
    """)


@pytest.mark.parametrize(
    ("op", "reader"),
    [
        ("x + x", "devhal.current_stream()"),
        ("x + x", "devhal.Stream()"),
        ("devhal.ops.sum(x)", "devhal.current_stream()"),  # The first of its two kernels.
    ],
)
def test_a_failed_command_is_seen_though_those_after_it_succeed(op, reader):
    run_strictly(f"""
        x, reader = devhal.ones(1 << 16), {reader}
        ({op}).asnumpy()  # Compiles it.
        ctypes.c_bool.in_dll(layer, "strict_fail_next_kernel").value = True
        with pytest.raises(devhal.DeviceError, match="opencl:0 has failed.*CL_OUT_OF_RESOURCES"):
            y = {op}
            y += y
            with reader:
                y.asnumpy()
    """)


def test_a_users_kernel_has_many_lanes_and_needs_no_float64():
    run_strictly("""
        from kernel.test_kernels import axpy, softmax
        devhal.set_device("OpenCL", 1)
        x, y = devhal.ones((3, 500)), devhal.empty((3, 500))
        softmax(x, y, 500, groups=3)
        axpy(y, x, 500, items=1500)
        np.testing.assert_allclose(x.asnumpy(), 2, 1e-6)
        devhal.Kernel("lanes(float* y)", "once y[0] = DEVHAL_LANES;")(y, groups=1)
        assert y.tolist()[0][0] == 128
        wide = devhal.ones(1, devhal.float64)
        with pytest.raises(devhal.DeviceError, match="axpy: x is float64.*cl_khr_fp64"):
            axpy(wide, wide, 1, items=1)
    """)
