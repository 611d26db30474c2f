"""Every `with` block ends its effect, wherever and in whatever order it is left."""

import asyncio
import contextlib
import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import devhal
from devhal import Stream, StreamCtx, cpu, current_context, current_stream
from support import DEVICE, run_python


def stream_block(wrap):
    stream = Stream()
    return wrap(stream), lambda: current_stream() == stream


def pooled():
    before = devhal.memory_allocated(device="cpu")
    array = np.empty(1 << 20, np.uint8)
    return devhal.memory_allocated(device="cpu") - before >= array.nbytes


def trace_block(folder):
    def tracing():
        try:
            with devhal.trace(folder / "probe.json"):
                return False
        except devhal.DeviceError:
            return True

    return devhal.trace(folder / "trace.json"), tracing


# Each makes a block, and a test of whether it is in effect, if there is one.
BLOCKS = {
    "device": lambda _: (cpu(3), lambda: current_context() == cpu(3)),
    "stream": lambda _: stream_block(lambda stream: stream),
    "StreamCtx": lambda _: stream_block(StreamCtx),
    "numpy_allocator": lambda _: (devhal.numpy_allocator(), pooled),
    "trace": trace_block,
    "trace_range": lambda _: (devhal.trace_range("step"), None),
    "access": lambda _: (Stream().access(), None),
}


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(function).result()


def in_a_task(function):
    async def main():
        function()

    asyncio.run(main())


def on_a_stream(function):
    stream = Stream(device="cpu")
    stream.launch(function)
    stream.synchronize()


def in_another_block(function):
    with devhal.trace_range("outer"), current_context():
        function()


PLACES = [lambda function: function(), in_a_thread, in_a_task, on_a_stream, in_another_block]


@pytest.mark.parametrize("make", BLOCKS.values(), ids=BLOCKS)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("how", ["finished", "closed", "collected", "by hand"])
def test_leaving_ends_the_effect(make, place, how, tmp_path):
    block, in_effect = make(tmp_path)

    def suspended():
        with block:
            yield

    if how == "by hand":
        stack = contextlib.ExitStack()
        stack.enter_context(block)
        leave = stack.close
    else:
        held = [suspended()]
        next(held[0])
        leave = {"finished": lambda: list(held[0]), "closed": held[0].close}.get(how)
        leave = leave or held.clear
    assert in_effect is None or in_effect()
    place(leave)
    assert in_effect is None or not in_effect()
    assert (current_context(), current_stream()) == (DEVICE, devhal.default_stream())


@pytest.mark.parametrize("name", ["device", "stream", "StreamCtx", "numpy_allocator"])
def test_a_task_keeps_the_choice_of_the_block_that_it_began_in(name):
    block, in_effect = BLOCKS[name](None)

    async def child():
        return in_effect()

    async def main():
        with block:
            task = asyncio.create_task(child())
        return in_effect(), await task

    assert asyncio.run(main()) == (False, True)


def test_a_generator_ends_its_own_entry_of_a_block_that_others_are_in():
    stream, elsewhere = Stream(), contextvars.copy_context()

    def suspended():
        with stream:
            yield

    generator = suspended()
    elsewhere.run(next, generator)
    with stream:
        generator.close()
        assert current_stream() == stream
        assert elsewhere.run(current_stream) != stream
    assert current_stream() != stream


def test_a_stack_that_is_closed_elsewhere_ends_no_with_statement():
    stream, stack, entering = Stream(), contextlib.ExitStack(), contextvars.copy_context()
    for close in (stack.close, lambda: in_a_thread(stack.close)):
        entering.run(stack.enter_context, stream)
        with stream:
            close()
            assert current_stream() == stream
            assert entering.run(current_stream) != stream


def test_a_generator_that_is_abandoned_at_exit_leaves_quietly(tmp_path):
    run_python(
        f"""
        def suspended():
            with devhal.cpu(1), devhal.Stream() as s, devhal.StreamCtx(s), s.access():
                with devhal.trace({str(tmp_path / "t.json")!r}), devhal.trace_range("a"):
                    with devhal.numpy_allocator():
                        yield
        generator = suspended()
        next(generator)
        """
    )


def test_threads_share_one_block():
    stream, barrier = Stream(), threading.Barrier(4)

    def use(turn):
        with stream:
            for step in range(turn + 1):
                barrier.wait()
                assert current_stream() == stream, step
        for _ in range(3 - turn):
            barrier.wait()
        return current_stream()

    with ThreadPoolExecutor(4) as pool:
        assert stream not in list(pool.map(use, range(4)))


def test_set_cur_stream_ends_with_a_block_that_is_left_elsewhere():
    outer, inner, chosen = Stream(), Stream(), Stream()
    with outer:
        inner.__enter__()
        devhal.set_cur_stream(chosen)
        assert current_stream() == chosen
        in_a_thread(inner.__exit__)
        assert current_stream() == outer
    inner.__exit__()


def test_blocks_that_were_left_elsewhere_do_not_pile_up():
    first = Stream()
    number, last = first.id, first
    first.__enter__()
    for _ in range(3):
        (following := Stream()).__enter__()
        in_a_thread(last.__exit__)
        last = following
    dead = weakref.ref(first)
    del first
    gc.collect()
    assert dead() is None
    with pytest.raises(ValueError, match="no stream with the id"):
        Stream(stream_id=number)
    last.__exit__()


def test_a_hundred_thousand_blocks_nest():
    stream, device = Stream(), current_context()
    with contextlib.ExitStack() as stack:
        stack.enter_context(stream)
        for _ in range(100_000):
            stack.enter_context(device)
            assert current_stream() == stream
        inside = contextvars.copy_context()
    assert (current_stream().id, inside.run(current_stream)) == (0, stream)
