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
