"""What only a real GPU can settle: faults, graph capture, exit, and remapping beside kernels.

They run on the stand-in too, which shows that the tests themselves work.
"""

import ctypes

import pytest

import devhal
from cuda_support import ON_STANDIN, cu, own_context, result_of, run, with_helpers
from support import assert_holds, finish, start_python

STRAY = """
x = devhal.ones(4)
(x + x).asnumpy()
with own_context():
    unmapped = result_of("cuMemAddressReserve", 2 * MiB, 0, 0, 0)

class Stray:
    '''Four floats at an address that has no memory.'''

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream):
        capsule = np.zeros(4, np.float32).__dlpack__()
        prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        address = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        (ctypes.c_int64 * 2).from_address(address)[:] = unmapped, 2
        return capsule

stray = devhal.from_dlpack(Stray())
y = stray + x
"""


def test_a_kernels_fault_fails_the_gpu_for_good_and_the_cpu_and_the_exit_still_work():
    program = """
for step in (y.asnumpy, devhal.synchronize, lambda: x + x, devhal.Stream):
    with pytest.raises(devhal.DeviceError, match="gpu:0 has failed.*ILLEGAL_ADDRESS.*restart"):
        step()
if ON_STANDIN:
    assert standin.claim_misuse()
del x, y, stray
devhal.empty_cache()
print((devhal.ones(1, device="cpu") + 1).asnumpy())
"""
    result = finish(start_python(with_helpers(STRAY + program)))
    assert (result.returncode, result.stdout) == (0, "[2.]\n"), result.stderr


def test_a_fault_that_no_wait_saw_is_printed_at_exit():
    result = finish(start_python(with_helpers(STRAY)))
    assert "gpu:0 has failed" in result.stderr
    assert result.returncode == (70 if ON_STANDIN else 0)  # The stand-in calls the access misuse.


def test_a_capture_on_another_stream_survives_everything_that_we_do_for_the_first_time():
    run("""
        with own_context():
            theirs = result_of("cuStreamCreateWithPriority", 1, 0)
            cu("cuStreamBeginCapture_v2", theirs, 0)  # The global mode, which binds every thread.
            with devhal.Stream() as stream:
                x = devhal.Tensor(np.ones((64, 64), np.float32))
                y = (x @ x + x).to("cpu_pinned")
                assert devhal.ops.sum(x).asnumpy() == 4096 and y.asnumpy()[0, 0] == 65
                stream.record_event().synchronize()
            del x, y, stream
            devhal.synchronize()
            devhal.empty_cache()
            devhal.empty_cache(device="cpu_pinned")
            graph = ctypes.c_void_p()
            cu("cuStreamEndCapture", theirs, ctypes.byref(graph))  # It fails for a ruined capture.
            cu("cuStreamDestroy_v2", theirs)
    """)


def test_a_borrowed_stream_that_is_being_captured_refuses_ops_and_loses_nothing():
    x = devhal.ones(3)
    assert_holds(x + x, [2, 2, 2])
    with own_context():
        handle = result_of("cuStreamCreateWithPriority", 1, 0)
        stream = devhal.Stream.from_native(handle)
        cu("cuStreamBeginCapture_v2", handle, 0)
        y = x + x
        with stream, pytest.raises(devhal.DeviceError, match="end the capture first"):
            y + y
        stream.synchronize()
        devhal.synchronize()
        cu("cuStreamEndCapture", handle, (ctypes.c_void_p * 1)())
        with stream:
            assert_holds(y + y, [4, 4, 4])
        cu("cuStreamDestroy_v2", handle)


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("raise KeyError", 1)])
def test_python_ends_cleanly_while_kernels_are_still_to_be_compiled(ending, status, tmp_path):
    program = f"""
        x = devhal.ones((64, 64))
        total = devhal.ops.sum(x @ x + x).to("cpu")
        devhal.Stream(device="cpu").launch(print, reads=[total])
        {ending}
    """
    result = finish(start_python(program, DEVHAL_CUDA_CACHE=str(tmp_path)))
    assert result.returncode == status, result.stderr
    if not ending:  # An exit by an exception does not wait for queued work.
        assert (float(result.stdout), result.stderr) == (65 * 4096, "")


@pytest.mark.exclusive
def test_pages_move_and_go_while_kernels_run_on_their_neighbours():
    run("""
        size, steps = (4 * MiB, 2) if ON_STANDIN else (256 * MiB, 100)
        devhal.configure(memory_limit=10 * size)
        worker, overlaps = devhal.Stream(), 0
        for _ in range(3 if ON_STANDIN else 10):
            blocks = [devhal.zeros(size // 4, devhal.int32) for _ in range(9)]
            del blocks[1::2]
            blocks[0][:1] += 0  # Loading a kernel may wait for the whole GPU.
            devhal.synchronize()
            with worker:
                for _ in range(steps):
                    for block in blocks:
                        block += 1
            overlaps += not worker.query()
            # Under the limit, only the pages from between the busy blocks can serve this.
            moved = devhal.full(size, 7, devhal.int32)
            assert devhal.ops.sum(moved).asnumpy() == 7 * size
            del moved
            with worker:
                for block in blocks * steps:
                    block += 1
            devhal.empty_cache()
            assert [devhal.ops.sum(b).asnumpy() for b in blocks] == [2 * steps * size // 4] * 5
            del block, blocks
            devhal.synchronize()
        assert overlaps or ON_STANDIN, "the kernels had ended before the pages moved"
    """)


@pytest.mark.exclusive
def test_caches_grow_and_a_pool_sleeps_while_kernels_run_beside_them():
    run("""
        row, steps = (MiB // 2, 2) if ON_STANDIN else (16 * MiB, 200)
        count = devhal.Kernel("count(int* cache)", "cache[i] += 1;")
        with devhal.use_mem_pool(devhal.MemPool()) as pool:
            weights = devhal.full(4 * row, 3, devhal.int32)
            with devhal.Graph() as graph:
                total = devhal.ops.sum(weights + 1)
        cache = devhal.empty((64, row), devhal.int32, committed=False)
        worker, overlaps = devhal.Stream(), 0
        for rows in range(1, 7):
            cache[:rows].commit()  # Beside the last round's kernels, which have all of the cache.
            cache[rows - 1] = 0
            with worker:
                for _ in range(steps):
                    count(cache, items=rows * row)
            overlaps += not worker.query()
            free = devhal.memory_info()[0]
            pool.sleep(keep=rows % 2 == 0)
            assert devhal.memory_info()[0] >= free + weights.nbytes
            pool.wake()
            if rows % 2:
                weights[...] = 3
            graph.replay()
            assert total.item() == 16 * row
        assert [cache[k][-1].item() for k in range(6)] == [steps * (6 - k) for k in range(6)]
        assert overlaps or ON_STANDIN, "the kernels had ended before the pages changed"
    """)
