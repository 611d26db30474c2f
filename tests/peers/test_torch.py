"""Exchange with PyTorch on the CPU. `make test-peers` runs these."""

import gc
import threading
import weakref

import numpy as np
import pytest
import torch

import devhal
from support import DTYPES, PATIENCE, Gate, assert_holds, run_python


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_shared_in_both_directions(dtype):
    ours = devhal.Tensor([[0, 1, 0], [1, 1, 0]], dtype)
    theirs = torch.from_dlpack(ours)
    assert str(theirs.dtype) == f"torch.{dtype.name}"
    assert (theirs.data_ptr(), theirs.tolist()) == (ours.data_ptr(), [[0, 1, 0], [1, 1, 0]])
    theirs = theirs.clone()
    ours = devhal.from_dlpack(theirs[1], copy=False)
    ours.copy_(1)
    devhal.synchronize()
    assert (ours.dtype, theirs.tolist()) == (dtype, [[0, 1, 0], [1, 1, 1]])


def test_pytorch_sees_a_pending_write_and_keeps_our_memory_alive():
    gc.collect()
    before, stream, ours = devhal.memory_allocated(), devhal.Stream(), devhal.zeros(128)
    threading.Timer(0.02, Gate(stream).open).start()
    with stream:
        ours += 2
    view = torch.from_dlpack(ours)[64:]
    del ours
    assert (view.sum().item(), devhal.memory_allocated()) == (128, before + 512)
    del view
    assert devhal.memory_allocated() == before


def test_queued_work_keeps_pytorchs_memory_alive():
    array, stream, dead = np.full(1000, 3.0), devhal.Stream(), threading.Event()
    weakref.finalize(array, dead.set)
    with Gate(stream), stream:
        total = devhal.ops.sum(devhal.from_dlpack(torch.from_numpy(array)))
        del array
        assert not dead.wait(0.02)
    assert dead.wait(PATIENCE)
    assert float(total) == 3000


def test_strided_tensors_are_copied_and_pytorchs_refusals_come_through():
    theirs = torch.arange(24.0).reshape(2, 3, 4)
    for view in (theirs.permute(2, 0, 1), theirs[:, ::2, 1:], theirs[0, 0].expand(3, 4)):
        assert_holds(devhal.from_dlpack(view), view.numpy())
        with pytest.raises(BufferError, match="not C-contiguous"):
            devhal.from_dlpack(view, copy=False)
    with pytest.raises(BufferError, match="gradient"):
        devhal.from_dlpack(theirs.requires_grad_())


def test_exit_is_clean_with_tensors_of_each_held_by_the_other():
    run_python("""
        import torch
        kept = devhal.from_dlpack(torch.ones(9)), torch.from_dlpack(devhal.ones(9))
        for _ in range(200):
            devhal.from_dlpack(torch.ones(100_000)) + 1
    """)
