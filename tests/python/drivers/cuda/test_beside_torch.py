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


def test_tensors_go_to_pytorch_and_back_in_the_order_of_each_sides_stream():
    run("""
        import torch

        ours, theirs = devhal.Stream(), torch.cuda.Stream()
        x = devhal.zeros(1 << 20) + 0
        x += 0  # Loading a kernel may wait for the whole GPU, so none is loaded while one is held.
        (torch.zeros(1 << 20, device="cuda") * 2).fill_(1)
        devhal.synchronize()  # PyTorch's wait does not cover what is still on devhal's thread.
        torch.cuda.synchronize()
        with torch.cuda.stream(theirs):
            torch.zeros(1 << 20, device="cuda") * 2
            with held(ours.native_handle), ours:
                x += 3
                t = torch.from_dlpack(x)
                assert t.data_ptr() == x.data_ptr() and not theirs.query()
            assert bool((t == 3).all())

            u = torch.zeros(1 << 20, device="cuda")
            with held(theirs.cuda_stream):
                u.fill_(4)
                y = devhal.from_dlpack(u)
                with ours:
                    y += 1
                assert y.data_ptr() == u.data_ptr() and not ours.query()
            del u
            assert np.all(y.asnumpy() == 5)

            m = torch.arange(6.0, device="cuda").reshape(2, 3).bfloat16()
            assert devhal.from_dlpack(m.T).asnumpy().tolist() == m.T.tolist()
        assert torch.as_tensor(x + 1, device="cuda").sum().item() == 4 << 20
    """)


def test_pytorch_captures_and_replays_a_graph_while_devhal_does_everything_for_the_first_time():
    run("""
        import torch

        graph, t = torch.cuda.CUDAGraph(), torch.zeros(8, device="cuda")
        t += 1
        with torch.cuda.graph(graph):
            t += 1
            x = devhal.ones((64, 64))
            assert (x @ x + x).asnumpy()[0, 0] == 65
            del x
            devhal.synchronize()
            devhal.empty_cache()
            t += 1
        graph.replay()
        assert t.tolist() == [3] * 8
    """)


def test_the_process_ends_quietly_with_work_queued_on_tensors_that_both_libraries_hold():
    run("""
        import torch

        ours = torch.from_dlpack(devhal.ones((1024, 1024)))
        theirs = devhal.from_dlpack(torch.ones(1024, 1024, device="cuda"))
        products = [(ours @ ours, theirs @ theirs) for _ in range(50)]
    """)


def test_pytorch_trains_in_the_pool_with_its_own_statistics_errors_and_record_stream():
    run("""
        devhal.install_allocator("torch")
        import torch

        model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.Linear(30, 4)).cuda()
        model(torch.ones(2, 3, 32, 32, device="cuda")).sum().backward()
        assert torch.cuda.memory_allocated() == devhal.memory_allocated() > 0

        side, x = torch.cuda.Stream(), torch.full((MiB,), 3.0, device="cuda")
        result = torch.zeros_like(x).copy_(torch.full_like(x, 1))  # Grows, and loads the kernels.
        torch.cuda.synchronize()
        with held(side.cuda_stream):
            with torch.cuda.stream(side):
                result.copy_(x)
            x.record_stream(side)
            address = x.data_ptr()
            del x
            assert torch.full((MiB,), 5.0, device="cuda").data_ptr() != address
        side.synchronize()
        assert bool((result == 3).all())

        with pytest.raises(torch.cuda.OutOfMemoryError, match="gpu:0 is out of memory"):
            torch.empty(1 << 40, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with pytest.raises(RuntimeError, match="captured"), torch.cuda.graph(graph):
            result + 1
        assert (result + 1).max().item() == 4
    """)


def test_a_pytorch_model_sleeps_and_wakes():
    run("""
        devhal.install_allocator("torch")
        import torch

        with devhal.use_mem_pool(devhal.MemPool(name="model")) as pool:
            layers = torch.nn.Linear(2048, 2048), torch.nn.Linear(2048, 4)
            model = torch.nn.Sequential(*layers).cuda()
        x = torch.ones(2048).cuda()
        expected, weights = model(x).tolist(), list(model.parameters())
        assert pool.memory_stats()["total_allocated_memory"] >= sum(w.nbytes for w in weights)
        shared = devhal.from_dlpack(weights[0].detach())
        reserved = devhal.memory_reserved()
        pool.sleep(keep=True)
        assert reserved - devhal.memory_reserved() >= 16 * 2**20
        with pytest.raises(devhal.DeviceError, match="'model' is asleep"):
            shared + 1
        pool.wake()
        assert model(x).tolist() == expected
    """)
