"""Counting GPUs, forking and which GPUs get opened, on a real GPU or on the stand-in."""

import devhal
from cuda_support import FORK, run


def test_asking_for_gpus_does_not_spoil_a_fork():
    run(
        FORK
        + """
assert devhal.is_available("GPU") and devhal.num_gpus() > 0
devhal.set_device("GPU")
assert devhal.memory_allocated() == 0 and not devhal.is_initialized("GPU")
in_child(add)
add()
"""
    )


def test_a_child_of_a_process_that_initialized_cuda_is_told_why_it_has_no_gpu():
    run(
        FORK
        + """
def child():
    with pytest.raises((ValueError, devhal.DeviceError), match="before this process was forked"):
        add()
    with devhal.cpu():
        add()

devhal.get_device_name(0, "GPU")
in_child(child)
add()
"""
    )


def test_describing_a_gpu_creates_no_context():
    run("""
        assert devhal.get_device_properties(0, "GPU").free_memory == 0
        assert devhal.get_arch_list("GPU") and not has_context(0)
    """)


def test_only_the_chosen_gpu_is_opened():
    last = devhal.num_gpus() - 1
    opened = run(f"""
        import threading
        devhal.set_device("GPU", {last})

        def use_pinned_memory():
            devhal.ones(4, device=devhal.cpu_pinned()).asnumpy()
            devhal.empty_cache()

        thread = threading.Thread(target=use_pinned_memory)
        thread.start()
        thread.join()
        print([i for i in range(devhal.num_gpus()) if has_context(i)])
    """)
    assert opened == f"[{last}]"


def test_hiding_every_gpu_is_named_as_the_cause():
    run(
        """
        assert devhal.num_gpus() == 0
        with pytest.raises(ValueError, match="CUDA_VISIBLE_DEVICES= leaves no GPU; unset it"):
            devhal.ones(1)
        assert devhal.ones(1, device="cpu").asnumpy() == 1
        """,
        CUDA_VISIBLE_DEVICES="",
    )


def test_inherited_tensors_streams_and_events_raise_and_can_be_dropped():
    run(
        FORK
        + """
def child():
    for use in (tensor.asnumpy, lambda: tensor + 1, shared.asnumpy, pinned.asnumpy, event.query,
                stream.synchronize, lambda: devhal.Stream(device="gpu"), tensor.share_memory):
        with pytest.raises(devhal.DeviceError, match="open in the parent at a fork.*spawn"):
            use()
    for name in ("tensor", "shared", "pinned", "stream", "event"):
        del globals()[name]
    with devhal.cpu():
        add()

tensor, stream = devhal.ones(2), devhal.Stream()
shared, pinned, event = tensor.share_memory(), tensor.to("cpu_pinned"), stream.record_event()
with held(stream.native_handle), stream:
    tensor += 1
    in_child(child)
assert (tensor + shared).asnumpy().tolist() == [3, 3]
"""
    )
