"""The pool under stand-ins for PyTorch and CuPy, which make the calls that their sources make."""

import textwrap

import pytest

from cuda_support import on_standin, run
from support import standin_frameworks

PRELUDE = """
import cupy, torch
devhal.install_allocator("torch")
devhal.install_allocator("cupy")

def new_stream(device=0):
    devhal.default_stream(device=devhal.gpu(device))  # This keeps the context.
    with own_context(device):
        return result_of("cuStreamCreateWithPriority", 1, 0)

def call(name, *arguments):
    with own_context():
        cu(name, *arguments)

def pending():
    return devhal.memory_stats()["total_eager_free_memory"]

def in_cupy(nbytes, stream=0):
    cupy.cuda.stream = stream
    memory = cupy.cuda.alloc(nbytes)
    memory.address = memory.ptr
    return memory

in_torch = torch.CudaTensor
main, side = new_stream(), new_stream()
in_torch(4096), in_torch(16 * MiB)  # Growing may wait for the whole GPU, and so for a held stream.
devhal.synchronize()
"""
EPILOGUE = """
devhal.synchronize()
for stream in {main, side} - {None}:
    call("cuStreamDestroy_v2", stream)
"""


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    variables = {**standin_frameworks(tmp_path_factory.mktemp("c10")), "STANDIN_TORCH_CUDA": "12.8"}
    return lambda code, **more: run(PRELUDE + textwrap.dedent(code) + EPILOGUE, **variables, **more)


def test_a_stream_reuses_its_memory_at_once_and_another_only_after_its_work(check):
    check("""
        for make, stream, size in [(in_torch, main, 512), (in_torch, 0, MiB), (in_cupy, main, MiB)]:
            assert make(0, stream).address == 0
            with held(stream or 1):
                address = make(size, stream).address
                assert (devhal.memory_allocated(), pending()) == (0, size)
                assert make(size, side).address != address
                assert make(size, stream).address == address
            torch.cuda.empty_cache()
            assert devhal.memory_reserved() == 0
            in_torch(4096), in_torch(16 * MiB)
            devhal.synchronize()
    """)


def test_record_stream_keeps_the_memory_for_the_other_streams_work(check):
    check("""
        tensor, result = in_torch(4096, main), devhal.zeros(4096, devhal.uint8)
        call("cuMemsetD8Async", tensor.address, 7, 4096, main)
        call("cuStreamSynchronize", main)
        devhal.synchronize()
        tensor.record_stream(side)
        with held(side):
            call("cuMemcpyAsync", result.data_ptr(), tensor.address, 4096, side)
            del tensor
            later = in_torch(4096, main)
            call("cuMemsetD8Async", later.address, 9, 4096, main)
            call("cuStreamSynchronize", main)
        call("cuStreamSynchronize", side)
        assert result.asnumpy().tolist() == [7] * 4096
        torch.call(later.hooks["record_stream"], result.data_ptr(), side)  # As after from_dlpack.
        del later
    """)


def test_an_array_may_outlive_its_stream(check):
    check("""
        array = in_cupy(MiB, side)
        with held(side):
            call("cuStreamDestroy_v2", side)
            address, side = array.address, None
            del array
            assert in_cupy(MiB, main).address != address
    """)


def test_running_out_is_each_librarys_own_error_and_pytorchs_statistics_work(check):
    check("""
        total = devhal.memory_info()[1]
        torch.cuda.set_per_process_memory_fraction(0.03125, 0)
        kept = in_torch(3 * MiB, main)
        with pytest.raises(torch.OutOfMemoryError, match="^CUDA out of memory.*gpu:0"):
            in_torch(total // 32, main)
        with pytest.raises(cupy.OutOfMemoryError) as raised:
            in_cupy(total // 32, main)
        assert raised.value.args == (total // 32, devhal.memory_reserved(), total // 32)
        stats = torch._C._cuda_memoryStats(0)
        assert stats["allocated_bytes"]["all"] == {"current": 3 * MiB, "peak": 16 * MiB + 4096}
        assert stats["reserved_bytes"]["all"]["current"] == devhal.memory_reserved()
        torch._C._cuda_resetPeakMemoryStats(0)
        assert devhal.max_memory_allocated() == 3 * MiB
        assert torch.cuda.memory_summary() == devhal.memory_summary()
        del kept, raised
    """)


def test_an_allocation_in_a_capture_is_refused_and_a_free_leaves_it_whole(check):
    check("""
        known = in_torch(2 * MiB, main)
        for stream in (main, side):
            call("cuStreamBeginCapture_v2", stream, 0)
            known = None
            for make in (in_torch, in_cupy):
                with pytest.raises(RuntimeError, match="being captured into a CUDA graph"):
                    make(4096, stream)
            call("cuStreamEndCapture", stream, (ctypes.c_void_p * 1)())
            in_torch(4096, stream)
    """)


@on_standin
def test_one_event_serves_a_mebibyte_of_frees_and_two_streams_never_drain_the_gpu(check):
    check("""
        for stream in (0, main):
            in_torch(4096, stream)
            standin.reset_calls()
            for _ in range(1024):
                in_torch(4096, stream)
            assert work_calls()["cuEventRecord"] == 4
        for _ in range(300):
            in_torch(4 * MiB, side).record_stream(main)
            for stream in (main, side):
                call("cuStreamSynchronize", stream)
        assert "cuCtxSynchronize" not in work_calls()
        assert devhal.memory_reserved() <= 32 * MiB
    """)


@on_standin
def test_a_new_stream_with_an_old_handle_does_not_get_the_old_ones_memory(check):
    check("""
        standin.set("REUSE_HANDLE", 1)
        old = new_stream()
        with held(old):
            address = in_cupy(4096, old).address
            call("cuStreamDestroy_v2", old)
            assert new_stream() == old
            assert in_cupy(4096, old).address != address
        call("cuStreamDestroy_v2", old)
    """)


@on_standin
def test_two_gpus_reach_each_others_pages_and_record_each_others_streams(check):
    program = """
        other = new_stream(1)
        tensor, far = in_torch(4096, main), in_torch(4096, other, device=1)
        assert work_calls()["cuCtxEnablePeerAccess"] == 2
        for stream in (other, 0):
            with held(stream or 1, 1):
                tensor.record_stream(stream)
                address, tensor = tensor.address, None
                tensor = in_torch(4096, main)
                assert tensor.address != address
        with pytest.raises(RuntimeError, match="is not a CUDA stream"):
            tensor.record_stream(12345)
        del tensor, far
        devhal.synchronize(device="gpu:1")
        with own_context(1):
            cu("cuStreamDestroy_v2", other)
    """
    check(program, STANDIN_DEVICES="2")


def test_a_sleep_waits_for_the_libraries_own_work_and_keeps_what_it_writes(check):
    check("""
        with devhal.use_mem_pool(devhal.MemPool()) as pool:
            tensors = [in_torch(4 * MiB, main), in_cupy(4 * MiB, main)]
        assert pool.memory_stats()["total_allocated_memory"] == 8 * MiB
        sleeper = threading.Thread(target=pool.sleep, args=(True,))
        with held(main):
            for tensor in tensors:
                call("cuMemsetD8Async", tensor.address, 7, 4 * MiB, main)
            sleeper.start()
            sleeper.join(0.05)
            assert sleeper.is_alive()
        sleeper.join()
        assert devhal.memory_allocated() == 0
        pool.wake()
        result = devhal.empty(4 * MiB, devhal.uint8)
        for tensor in tensors:
            with devhal.current_stream().access(writes=[result]) as handle:
                call("cuMemcpyAsync", result.data_ptr(), tensor.address, 4 * MiB, handle)
            assert result.asnumpy().min() == 7
    """)
