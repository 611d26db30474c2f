"""The race checker. tests/tools/races_test.cpp compares it with a brute-force graph."""

import copy
import inspect
import pickle
import re
import time

import numpy as np
import pytest

import devhal
from devhal import RaceError, Stream, Tensor
from support import DEVICE, HOST, ON_CPU, OTHER, PATIENCE, Gate, assert_holds, run_python


@pytest.fixture(autouse=True)
def _checking():
    devhal.configure(hazards="check")
    yield
    devhal.configure(hazards=None)


def written_on(stream, device=DEVICE):
    with stream:
        return devhal.ones(8, device=device)


def let_finish(stream):
    """Without a wait."""
    deadline = time.monotonic() + PATIENCE
    while not stream.query():
        assert time.monotonic() < deadline


def here():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def test_the_report_names_ops_streams_lines_bytes_and_the_fix():
    producer, consumer = Stream(name="producer"), Stream(name="consumer")
    x = Tensor(np.zeros(8, np.float32))
    with producer:
        first, x[:4] = here(), 1
    with consumer, pytest.raises(RaceError) as caught:
        (second := here(), x[2:] * 2)
    one, two = (f"stream {s.id} '{s.name}' of {DEVICE.device_type}:0" for s in (producer, consumer))
    test = test_the_report_names_ops_streams_lines_bytes_and_the_fix.__name__
    assert [line for line in str(caught.value).splitlines() if "called from" not in line] == [
        f"race on bytes [8, 16) of a block of 32 B on {DEVICE.device_type}:0",
        f"  first:  copy_ writes bytes [0, 16) on {one}, at {first} in {test}",
        f"  second: mul reads bytes [8, 32) on {two}, at {second} in {test}",
        f"  fix:    before the second, make {two} wait for {one}, with wait_stream() or with "
        "wait_event() on an event recorded after the first",
    ]
    assert isinstance(caught.value, devhal.DeviceError)


def test_it_raises_whether_the_first_is_held_back_or_long_complete():
    first = Stream()
    with Gate(first):
        x = written_on(first)
        with pytest.raises(RaceError):
            x + 1
    let_finish(first)
    with pytest.raises(RaceError):
        x + 1


def test_the_second_is_not_queued_and_works_after_the_fix():
    first = Stream()
    x = written_on(first)
    with pytest.raises(RaceError):
        x += 1
    devhal.current_stream().wait_stream(first)
    x += 10
    assert_holds(x, [11] * 8)


HOST_ACCESSES = {
    "asnumpy": Tensor.asnumpy,
    "print": str,
    "pickle": pickle.dumps,
    "deepcopy": copy.deepcopy,
    "asarray": np.asarray,
    "dlpack": np.from_dlpack,
    "assignment": lambda x: x.copy_(np.zeros(8, np.float32)),
    "launch": lambda x: Stream().launch(lambda view: None, reads=[x]),
    "access": lambda x: Stream().access(reads=[x]).__enter__(),
}


@pytest.mark.parametrize("name", HOST_ACCESSES)
def test_it_sees_the_host_and_names_the_users_line(name):
    first = Stream()
    x = devhal.empty(8, device=HOST)
    first.launch(lambda view: view.fill(1), writes=[x])
    with pytest.raises(RaceError, match=f"second: .* at {re.escape(__file__)}:"):
        HOST_ACCESSES[name](x)
    first.synchronize()
    HOST_ACCESSES[name](x)


def test_a_view_for_the_host_is_a_write_but_a_copy_is_a_read():
    x = Tensor(np.ones(8, np.float32), device=HOST)
    Stream().launch(lambda view: None, reads=[x])
    x.asnumpy()
    with pytest.raises(RaceError, match="exporting a tensor writes"):
        np.asarray(x)


@pytest.mark.parametrize("read", [Tensor.asnumpy, np.asarray])
def test_a_read_by_the_host_is_a_wait_for_its_stream(read):
    first = Stream(device="cpu")
    x, y = written_on(first, "cpu"), written_on(first, "cpu")
    with first:
        read(y)
    assert_holds(x + 1, [2] * 8)


def test_overlapping_imports_race_and_their_addresses_start_afresh():
    array = np.zeros(8, np.float32)
    left, middle, right = (devhal.from_dlpack(array[i : i + 4]) for i in (0, 2, 4))
    first = Stream(device="cpu")
    with first:
        left += 1
    right += 1
    with pytest.raises(RaceError, match=f"{array.ctypes.data + 8:#x}.* of imported memory"):
        middle += 1
    del left
    with pytest.raises(RaceError):
        middle += 1
    del middle
    again = devhal.from_dlpack(array[:4])
    again += 1
    devhal.synchronize(device="cpu")


def test_reused_memory_is_no_race():
    first = Stream(device="cpu")
    addresses = {written_on(first, "cpu").data_ptr() for _ in range(50)}
    let_finish(first)
    devhal.memory_allocated(device="cpu")  # Has the pool see that the blocks are free.
    later = [devhal.full(8, 5.0, device="cpu") for _ in range(50)]
    assert addresses & {x.data_ptr() for x in later}


def test_a_native_block_is_no_host_wait_except_within_it():
    stream = Stream()
    x = devhal.empty(8, device=HOST)
    with stream.access(writes=[x]):
        pass
    with pytest.raises(RaceError, match="first:  access writes"):
        x + 1
    stream = Stream(device="cpu")
    y = devhal.empty(8, device="cpu")
    with stream.access(writes=[y]):
        np.asarray(y)[:] = 3
    assert_holds(y, [3] * 8)


def test_a_copy_between_devices_may_use_a_temporary():
    source = Tensor(np.arange(4, dtype=np.int32))
    for device in (OTHER, "cpu"):
        target = Tensor(np.zeros((2, 4), np.float32), device=device)
        target.copy_(source)
        assert_holds(target, [[0, 1, 2, 3]] * 2)


@pytest.mark.parametrize(
    "route",
    [
        lambda x: np.from_dlpack(x, device="cpu", copy=True),
        lambda x: pickle.loads(pickle.dumps(x, 4)).asnumpy(),
        lambda x: pickle.loads(pickle.dumps(x, 5)).asnumpy(),
        lambda x: devhal.from_dlpack(x.asnumpy(), device=DEVICE, copy=True).asnumpy(),
        lambda x: devhal.from_dlpack(x.asnumpy()[::-1], device=DEVICE).asnumpy(),
    ],
)
def test_a_copy_that_devhal_makes_for_a_call_is_no_race(route):
    with Stream():
        np.testing.assert_array_equal(route(devhal.ones(8)), np.ones(8))


def test_sharing_waits_for_the_tensor():
    first = Stream(device="cpu")
    with first:
        shared = devhal.ones(8, device="cpu").share_memory()
    assert_holds(shared + 1, [2] * 8)


def test_one_device_can_be_checked_alone():
    devhal.configure(hazards="order", device=DEVICE)
    written_on(Stream()) + 1
    with pytest.raises(RaceError):
        written_on(Stream(device=OTHER), OTHER) + 1


def test_what_came_before_a_pause_in_checking_is_forgotten():
    first = Stream()
    x = written_on(first)
    devhal.configure(hazards="order")
    first.synchronize()
    devhal.configure(hazards="check")
    assert_holds(x + 1, [2] * 8)


def test_the_environment_turns_it_on():
    program = """
        x = devhal.ones(2)
        try:
            with devhal.Stream():
                x + 1
        except devhal.RaceError as error:
            print(error)
    """
    assert "at <string>:6 in <module>" in run_python(program, DEVHAL_HAZARDS="check")
    assert run_python(program) == ""


def test_streams_of_threads_that_have_ended_leave_neither_memory_nor_order_behind():
    program = """
        import mmap, threading

        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * mmap.PAGESIZE

        def request():
            with devhal.Stream() as stream:
                stream.wait_stream(devhal.default_stream())
                devhal.ones(2)
                stream.synchronize()

        def serve(requests):
            for _ in range(requests):
                thread = threading.Thread(target=request)
                thread.start()
                thread.join()

        x = devhal.ones(2)
        serve(100)
        before = resident()
        serve(2500)
        print(resident() - before < 12 << 20)
        try:
            with devhal.Stream():
                x + 1
        except devhal.RaceError:
            print("race")
    """
    assert run_python(program, DEVHAL_HAZARDS="check", DEVHAL_DEVICE="cpu") == "True\nrace"


if not ON_CPU:

    def test_wrappers_of_one_native_stream_are_one_stream():
        owner = Stream()
        x = written_on(Stream.from_native(owner.native_handle))
        with Stream.from_native(owner.native_handle):
            x += 1
        with owner:
            assert_holds(x, [2] * 8)
