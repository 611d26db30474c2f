"""Work that fails after its call has returned."""

import numpy as np
import pytest

import devhal
from devhal import DeviceError, Stream, Tensor
from support import HOST, Gate, assert_holds, fail


def failed_tensor(stream, size=4):
    tensor = devhal.zeros(size, device=HOST)
    stream.launch(fail, writes=[tensor])
    return tensor


def test_the_exception_classes_have_the_promised_bases():
    assert issubclass(DeviceError, RuntimeError)
    assert issubclass(devhal.OutOfMemoryError, DeviceError)
    assert issubclass(devhal.OutOfMemoryError, MemoryError)


def test_a_failure_is_raised_once_with_its_op_stream_and_cause():
    stream, ran = Stream(name="loader"), []
    stream.launch(fail)
    stream.launch(lambda: ran.append(True))
    with pytest.raises(DeviceError) as caught:
        stream.synchronize()
    assert f"launch failed on stream {stream.id} 'loader' of" in str(caught.value)
    assert "fail raised KeyError: 'boom'" in str(caught.value)
    assert isinstance(caught.value.__cause__, KeyError)
    assert caught.value.__cause__.__traceback__.tb_frame.f_code is fail.__code__
    assert ran == [True]
    stream.synchronize()
    devhal.synchronize()


@pytest.mark.parametrize("finished_first", [False, True])
def test_only_a_wait_that_covers_a_failure_sees_it(finished_first):
    stream, middle, last, unrelated = Stream(), Stream(), Stream(), Stream()
    before = stream.record_event()
    with Gate(stream) as gate:
        stream.launch(fail)
        if finished_first:
            gate.open()
            while not stream.query():
                pass
        middle.wait_stream(stream)
        last.wait_stream(middle)
    while not last.query():
        pass
    before.synchronize()
    unrelated.synchronize()
    with pytest.raises(DeviceError, match="boom"):
        last.synchronize()


def test_one_wait_reports_all_the_failures_that_it_covers_even_on_dropped_streams():
    for _ in range(20):
        Stream().launch(fail)
    Stream().synchronize()
    with pytest.raises(DeviceError, match="and 12 more failures"):
        devhal.synchronize()


def test_poison_spreads_through_readers_and_freed_temporaries():
    stream, ran = Stream(device=HOST), []
    with Gate(stream), Stream(device=HOST):
        bad = failed_tensor(stream)
        derived = ((bad + 1) * 2).to(devhal.current_context()).to("cpu:1")
        stream.launch(ran.append, reads=[bad])
        good = devhal.ones(4, device=HOST) + 1
    with pytest.raises(DeviceError, match="launch failed") as caught:
        derived.asnumpy()
    assert isinstance(caught.value.__cause__, KeyError)
    for read in (derived.asnumpy, lambda: str(bad), lambda: np.asarray(bad)):
        with pytest.raises(DeviceError, match="never computed, because launch failed.*boom"):
            read()
    stream.synchronize()
    assert ran == []
    assert_holds(good, [2] * 4)


def test_overwriting_clears_exactly_the_bytes_that_it_writes():
    stream = Stream()
    tensor = devhal.ones(8, device=HOST)
    stream.launch(fail, writes=[tensor[2:]])
    with pytest.raises(DeviceError):
        stream.synchronize()
    tensor[4:6] = 5
    tensor[6:] += 1  # This reads what it overwrites.
    assert_holds(tensor[:2], [1, 1])
    assert_holds(tensor[4:6], [5, 5])
    for rows in (slice(3, 5), slice(7, 8)):
        with pytest.raises(DeviceError, match="never computed"):
            tensor[rows].asnumpy()
    assert_holds(tensor.copy_(np.arange(8)), range(8))


def test_freeing_clears_poison_and_releases_the_memory():
    stream, device = Stream(device="cpu:50"), devhal.cpu(50)
    with stream:
        stream.launch(fail, writes=[devhal.zeros(4)])
        with pytest.raises(DeviceError):
            stream.synchronize()
        assert devhal.memory_allocated(device=device) == 0
        assert devhal.empty(4).asnumpy().shape == (4,)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x + 1,
        lambda x: x.asnumpy(),
        lambda x: devhal.synchronize(),
        lambda x: Stream().synchronize(),
        lambda x: Stream().launch(print),
    ],
)
def test_a_launched_function_may_not_submit_or_wait(misuse):
    stream, x = Stream(), Tensor([1.0])
    stream.launch(lambda: misuse(x))
    with pytest.raises(DeviceError, match="may not submit work or wait") as caught:
        stream.synchronize()
    assert isinstance(caught.value.__cause__, DeviceError)


def test_awkward_functions_fail_cleanly():
    class Unprintable(BaseException):
        def __str__(self):
            raise ValueError

    def throw(error):
        raise error

    async def never_awaited():
        pass

    stream = Stream()
    for function, words in [
        (lambda: throw(Unprintable()), "raised Unprintable"),
        (lambda: throw(SystemExit(3)), "SystemExit"),
        (lambda: throw(OSError("\udcff {} %s")), "{} %s"),
        (lambda missing: None, "missing"),
        (never_awaited, "async function"),
        (lambda: (yield), "generator"),
    ]:
        stream.launch(function)
        with pytest.raises(DeviceError, match=words):
            stream.synchronize()
    with pytest.raises(TypeError, match="fn must be callable"):
        stream.launch(3)
    with pytest.raises(TypeError, match="reads must be Tensors, not numpy.ndarray"):
        stream.launch(print, reads=[np.ones(2)])


def test_an_access_block_that_raises_poisons_its_writes():
    source, target = devhal.ones(2), devhal.ones(2)
    with pytest.raises(KeyError), Stream().access(reads=source, writes=target):
        fail()
    with pytest.raises(DeviceError, match="access on stream .* ended in an exception"):
        target.asnumpy()
    assert_holds(source, [1, 1])
