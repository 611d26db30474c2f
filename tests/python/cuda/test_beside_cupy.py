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
