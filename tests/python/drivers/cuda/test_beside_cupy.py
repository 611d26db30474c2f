"""devhal and CuPy in one process. These need a real GPU."""

from cuda_support import run


def test_a_cupy_kernel_runs_on_our_memory_in_our_order():
    run("""
        import warnings, cupy
        warnings.simplefilter("ignore", DeprecationWarning)

        x = devhal.ones(1 << 20)
        stream = devhal.Stream()
        with stream.access(reads=[x], writes=[x]) as handle, cupy.cuda.ExternalStream(handle):
            memory = cupy.cuda.UnownedMemory(x.data_ptr(), x.nbytes, x, 0)
            view = cupy.ndarray(x.shape, cupy.float32, cupy.cuda.MemoryPointer(memory, 0))
            view *= 3
        assert np.all((x + x).asnumpy() == 6)
    """)


def test_arrays_go_to_cupy_and_back_without_a_copy():
    run("""
        import cupy

        ours, x = devhal.Stream(), devhal.zeros(1 << 20)
        with cupy.cuda.Stream(non_blocking=True):
            for share in (cupy.from_dlpack, cupy.asarray):
                with ours:
                    x.copy_(0)
                    for _ in range(100):
                        x += 1
                a = share(x)
                assert a.data.ptr == x.data_ptr() and bool((a == 100).all())

            b = cupy.arange(12, dtype="float32").reshape(3, 4)
            y = devhal.from_dlpack(b)
            assert y.data_ptr() == b.data.ptr and np.array_equal(y.asnumpy(), b.get())
            assert np.array_equal(devhal.from_dlpack(b[:, ::2]).asnumpy(), b.get()[:, ::2])
    """)


def test_a_fault_in_a_cupy_kernel_fails_our_gpu_and_spares_the_cpu():
    run("""
        import cupy

        x = devhal.ones(4)
        (x + x).asnumpy()
        source = 'extern "C" __global__ void stray(int* nowhere) { *nowhere = 1; }'
        cupy.RawKernel(source, "stray")((1,), (1,), (np.uint64(0),))
        with pytest.raises(Exception, match="(?i)illegal"):
            cupy.cuda.Device().synchronize()
        with pytest.raises(devhal.DeviceError, match="gpu:0 has failed.*restart the process"):
            (x + x).asnumpy()
        assert (devhal.ones(1, device="cpu") + 1).asnumpy() == 2
        os._exit(0)  # CuPy would complain as it unloaded its kernel.
    """)


def test_cupy_computes_in_the_pool_and_raises_its_own_error():
    run("""
        devhal.install_allocator("cupy")
        import cupy

        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.arange(MiB, dtype="float64")
            assert devhal.memory_allocated() == 8 * MiB
            assert float((x + x).sum()) == MiB * (MiB - 1)
        with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
            cupy.empty(1 << 40)
        del x
        assert devhal.memory_allocated() == cupy.get_default_memory_pool().total_bytes() == 0
    """)
