"""devhal and PyTorch in one process. These need a real GPU."""

from cuda_support import run


def test_pytorch_and_devhal_share_a_context_and_each_others_streams():
    run("""
        import torch

        theirs = torch.cuda.Stream()
        x = devhal.zeros(1 << 20, devhal.uint8)
        with torch.cuda.stream(theirs), devhal.Stream.from_native(theirs.cuda_stream) as stream:
            t = torch.full((1 << 20,), 3, dtype=torch.uint8, device="cuda")
            with stream.access(writes=[x]) as handle, own_context():
                cu("cuMemcpyAsync", x.data_ptr(), t.data_ptr(), x.nbytes, handle)
        assert np.all((x + x).asnumpy() == 6)

        ours = devhal.Stream()
        with ours.access(reads=[x]) as handle, torch.cuda.stream(torch.cuda.ExternalStream(handle)):
            t.zero_()
            with own_context():
                cu("cuMemcpyAsync", t.data_ptr(), x.data_ptr(), x.nbytes, handle)
        ours.synchronize()
        assert bool((t == 3).all())

        square, product = devhal.ones((64, 64)), torch.ones(64, 64, device="cuda")
        assert (square @ square).asnumpy()[0, 0] == (product @ product)[0, 0].item() == 64
        devhal.ones(1, device=devhal.gpu(devhal.num_gpus() - 1)).asnumpy()
        assert torch.cuda.current_device() == 0
    """)
