import copy
import pickle

import numpy as np
import pytest

import devhal
from processes import handle_of
from support import DEVICE, DTYPES, ON_CPU, ROOT, assert_holds, fail


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_protocol_keeps_values_dtype_shape_and_device(dtype):
    for values in (np.arange(12).reshape(4, 3)[1:], np.zeros((0, 2)), np.array(1)):
        tensor = devhal.Tensor(values, dtype)
        for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
            loaded = pickle.loads(pickle.dumps(tensor, protocol))
            assert (loaded.dtype, loaded.shape, loaded.device) == (dtype, tensor.shape, DEVICE)
            assert_holds(loaded, tensor.asnumpy())


def test_pickles_of_format_1_can_still_be_read():
    for path in (ROOT / "tests/python/data").glob("tensors-format-1-protocol-*.pickle"):
        tensors = pickle.loads(path.read_bytes())
        assert [tensor.dtype for tensor in tensors] == DTYPES
        for tensor in tensors:
            values = np.arange(6).reshape(2, 3)
            assert_holds(tensor, values != 0 if tensor.dtype == devhal.bool_ else values)
    assert path


def test_protocol_5_lends_the_bytes_out_of_band():
    tensor = devhal.full((300, 100), 2.0)[100:]
    buffers = []
    stream = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    assert len(stream) < 200
    [lent] = [np.frombuffer(buffer, np.float32) for buffer in buffers]
    assert not ON_CPU or lent.ctypes.data == tensor.data_ptr()
    assert_holds(pickle.loads(stream, buffers=buffers), np.full((200, 100), 2))
    with pytest.raises(ValueError, match="79996 bytes do not fill a float32 tensor of shape"):
        pickle.loads(stream, buffers=[lent[1:]])


def test_a_later_format_is_refused():
    load, (version, *fields) = devhal.ones(1).__reduce_ex__(4)
    with pytest.raises(pickle.UnpicklingError, match="format 2.*upgrade devhal"):
        load(version + 1, *fields)


def test_a_pickle_with_wrong_fields_is_called_damaged():
    load, fields = devhal.ones(1).__reduce_ex__(4)
    for wrong in [(), fields[:4], ("a\nb", *fields[1:]), (*fields[:4], None)]:
        with pytest.raises(pickle.UnpicklingError, match="^the pickle of a tensor is damaged"):
            load(*wrong)


def test_plain_pickle_stores_the_values_of_a_shared_tensor():
    shared = devhal.ones(3, device="cpu_shared")
    stored = pickle.dumps(shared)
    shared += 1
    for loaded in (pickle.loads(stored), pickle.loads(stored)):
        assert not loaded.is_shared
        assert_holds(loaded, [1, 1, 1])


def test_multiprocessing_copies_a_tensor_that_is_not_shared():
    tensor = devhal.ones(3)
    received = pickle.loads(handle_of(tensor))
    tensor += 1
    assert_holds(received, [1, 1, 1])


def test_a_tensor_that_was_never_computed_is_not_stored():
    tensor = devhal.empty(2, device="cpu")
    devhal.Stream(device="cpu").launch(fail, writes=tensor)
    with pytest.raises(devhal.DeviceError, match="boom"):
        pickle.dumps(tensor)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_has_its_own_memory(duplicate):
    tensor = devhal.Tensor([1, 2], devhal.bfloat16)
    twin = duplicate(tensor)
    tensor += 1
    assert (twin.dtype, twin.device) == (devhal.bfloat16, DEVICE)
    assert_holds(twin, [1, 2])


def test_a_deep_copy_keeps_two_references_to_one_tensor_together():
    tensor = devhal.ones(2)
    first, second = copy.deepcopy([tensor, tensor])
    assert first is second is not tensor
