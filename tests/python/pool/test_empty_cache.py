"""What `empty_cache` waits for."""

import contextlib

import pytest

import devhal
from devhal import Stream
from support import DEVICE, HOST, OTHER, Gate, run_python


def test_it_waits_for_ops_on_freed_blocks():
    printed = run_python(
        """
        first, second = devhal.Stream(), devhal.Stream()
        first.launch(int)
        first.synchronize()
        for _ in range(5):
            with first:
                x = devhal.ones((1024, 1024))
            with second:
                y = x + x
            del x, y
            devhal.empty_cache()
            print(devhal.memory_reserved())
        """
    )
    assert printed.split() == ["0"] * 5


def behind_a_gate(stream, stack):
    stack.enter_context(Gate(stream))


def behind_a_chain_of_waits(stream, stack):
    first, second = Stream(device=OTHER), Stream()
    stack.enter_context(Gate(first))
    second.wait_stream(first)
    stream.wait_event(second.record_event())


def behind_its_input(stream, stack):
    source = devhal.empty(4, device=HOST)
    stack.enter_context(Gate(Stream(), writes=[source]))
    with stream:
        source.to(DEVICE) + 1


@pytest.mark.parametrize("hold", [behind_a_gate, behind_a_chain_of_waits, behind_its_input])
def test_it_does_not_wait_for_ops_behind_a_function(hold):
    stream = Stream()
    with contextlib.ExitStack() as stack:
        hold(stream, stack)
        with stream:
            devhal.ones(1 << 20)
        devhal.empty_cache()
        assert devhal.memory_stats()["total_eager_free_memory"] >= 4 << 20


def test_a_launched_function_may_call_it():
    stream = Stream()
    with Gate(stream), stream:
        stream.launch(lambda: devhal.empty_cache(device=DEVICE))
        devhal.ones(1 << 20)
    stream.synchronize()
