"""Shared tensors on the test device."""

import multiprocessing
import pickle

import numpy as np
import pytest

import devhal
from processes import MiB, eventually, handle_of, in_own_process, join, keepers, kill, start
from support import DEVICE, DTYPES, ON_CPU, PATIENCE, Gate, assert_holds, fail

spawning = multiprocessing.get_context("spawn")


def test_sharing_copies_once_and_views_stay_shared():
    plain = devhal.Tensor(np.arange(6).reshape(3, 2))
    shared = plain.share_memory()
    assert (plain.is_shared, shared.is_shared, shared[1:].is_shared) == (False, True, True)
    assert shared.device == (devhal.cpu_shared() if ON_CPU else DEVICE)
    assert shared.share_memory() is shared
    result = shared + plain
    assert not result.is_shared
    assert_holds(result, np.arange(6).reshape(3, 2) * 2)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3, 1, 2)], ids=str)
def test_a_handle_keeps_the_dtype_and_the_shape(dtype, shape):
    received = pickle.loads(handle_of(devhal.ones(shape, dtype).share_memory()))
    assert received.dtype == dtype
    assert received.shape == shape
    assert_holds(received, np.ones(shape))


def test_a_handle_is_good_once():
    shared = devhal.ones(4).share_memory()
    handle = handle_of(shared)
    assert pickle.loads(handle).data_ptr() == shared.data_ptr()
    with pytest.raises(ValueError, match="is not in flight: it has been received already"):
        pickle.loads(handle)


def test_a_used_handle_cannot_stand_in_for_others_to_the_same_memory():
    shared = devhal.ones(4).share_memory()
    used = handle_of(shared)
    pickle.loads(used)
    others = [handle_of(shared[:2]) for _ in range(3000)]
    with pytest.raises(ValueError, match="is not in flight: it has been received already"):
        pickle.loads(used)
    assert all(pickle.loads(handle).shape == (2,) for handle in others)


def test_a_stale_handle_does_not_name_the_next_user_of_its_memory():
    stale = handle_of(devhal.ones(4).share_memory())
    pickle.loads(stale)
    fresh = [handle_of(devhal.full(4, 7).share_memory()) for _ in range(8)]
    with pytest.raises(ValueError, match="names nothing that is still shared"):
        pickle.loads(stale)
    assert all(pickle.loads(handle).asnumpy()[0] == 7 for handle in fresh)


def test_a_damaged_handle_is_refused_and_costs_the_good_one_nothing():
    receive, (handle,) = devhal._multiprocessing._reduce(devhal.ones(4).share_memory())
    for at in range(len(handle)):
        for damaged in (handle[:at], handle[:at] + bytes([handle[at] ^ 1]) + handle[at + 1 :]):
            with pytest.raises(ValueError, match="truncated or damaged"):
                receive(damaged)
    assert_holds(receive(handle), [1] * 4)


def test_a_tensor_that_was_never_computed_cannot_be_sent():
    shared = devhal.empty(4, device=devhal.cpu_shared())
    devhal.Stream().launch(fail, writes=shared)
    with pytest.raises(devhal.DeviceError, match="boom"):
        handle_of(shared)
    with pytest.raises(devhal.DeviceError, match="never computed"):
        handle_of(shared)


def test_poison_on_one_row_does_not_reach_its_neighbours():
    rows, stream = devhal.ones((3, 2), device=devhal.cpu_shared()), devhal.Stream()
    stream.launch(fail, writes=rows[1])
    assert_holds(pickle.loads(handle_of(rows[0])), [1, 1])
    with pytest.raises(devhal.DeviceError, match="boom"):
        stream.synchronize()
    for use in (
        lambda t: pickle.loads(handle_of(t)).asnumpy(),
        lambda t: pickle.loads(pickle.dumps(t)).asnumpy(),
        lambda t: t.to(DEVICE).share_memory().asnumpy(),
        np.from_dlpack,
    ):
        assert [use(rows[:1]).tolist(), use(rows[2:]).tolist()] == [[[1, 1]]] * 2
        for spoiled in (rows[1], rows[:2], rows):
            with pytest.raises(devhal.DeviceError, match="never computed"):
                use(spoiled)


def test_a_launched_function_sends_what_is_finished_and_raises_for_the_rest():
    rows, stream = devhal.ones((4, 2), device=devhal.cpu_shared()), devhal.Stream()
    devhal.synchronize(device=rows.device)
    outcomes = []

    def send_each(*views):
        for row in rows:
            try:
                outcomes.append(pickle.loads(handle_of(row)))
            except devhal.DeviceError as error:
                outcomes.append(str(error))

    with Gate(stream):
        stream.launch(send_each, reads=rows[1], writes=rows[2])
        stream.launch(np.sum, writes=rows[3])
    stream.synchronize(timeout=PATIENCE)
    assert_holds(outcomes[0], [1, 1])
    assert len(outcomes) == 4
    assert all("sending a tensor: a launched function may not" in text for text in outcomes[1:])


def add_ten_and_answer(pipe):
    rows = pipe.recv()
    rows += 10
    pipe.send(rows)
    pipe.send(devhal.full(MiB, 5).share_memory())


@in_own_process
def test_writes_cross_in_both_directions_and_a_handle_outlives_its_sender():
    shared = devhal.zeros((4, 2)).share_memory()
    child, pipe = start(add_ten_and_answer, context=spawning)
    pipe.send(shared[1:3])
    assert pipe.recv().data_ptr() == shared[1].data_ptr()
    assert_holds(shared, [[0, 0], [10, 10], [10, 10], [0, 0]])
    join(child)
    made = pipe.recv()
    assert made.is_shared
    assert made.device == shared.device
    assert_holds(made, np.full(MiB, 5))
    del made
    eventually(lambda: len(keepers()) == 1)


def hand_over(pipe):
    pipe.send(devhal.full(1000, 3).share_memory())
    pipe.recv()


@in_own_process
def test_a_tensor_outlives_its_killed_maker_which_leaves_nothing():
    child, pipe = start(hand_over, context=spawning)
    received = pipe.recv()
    kill(child)
    assert_holds(received + 1, np.full(1000, 4))
    del received
    eventually(lambda: not keepers(), 10)


def copy_late_and_drop(pipe):
    received = pipe.recv()
    copy = devhal.empty(received.shape)
    with Gate(devhal.current_stream()):
        copy.copy_(received)
        del received
        pipe.send("dropped")
        pipe.recv()
    pipe.send(copy.asnumpy())


@in_own_process
def test_memory_is_not_reused_while_a_receivers_queued_work_reads_it():
    child, pipe = start(copy_late_and_drop, context=spawning)
    pipe.send(devhal.ones(1024).share_memory())
    pipe.recv()
    others = [devhal.zeros(1024).share_memory() for _ in range(8)]
    pipe.send(len(others))
    np.testing.assert_array_equal(pipe.recv(), np.ones(1024))
    join(child)
