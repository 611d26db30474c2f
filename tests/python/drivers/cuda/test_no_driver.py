from support import run_python


def test_without_a_driver_the_error_says_so_and_the_cpu_works(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("")  # It hides any real one.
    error = run_python(
        """
        assert not devhal.is_available("GPU") and devhal.num_gpus() == 0
        try:
            devhal.ones(1, device="gpu")
        except ValueError as error:
            print(error)
        assert (devhal.ones(1, device="cpu_pinned") + 1).asnumpy() == 2
        """,
        LD_LIBRARY_PATH=str(tmp_path),
        DEVHAL_DEVICE="cpu",
    )
    assert "GPU is not available: no NVIDIA driver was found" in error
    assert "install one" in error
