"""A graph gives what its work gives when run directly, and keeps all of devhal's guarantees."""

import asyncio
import gc
import json
import pickle
import threading
import weakref

import numpy as np
import pytest

import devhal
from devhal import DeviceError, Graph, Tensor, ops
from support import DEVICE, HOST, ON_CPU, OTHER, TARGET, Gate, assert_holds, fail, run_python

MiB = 1 << 20


def chain(x, steps=6):
    for _ in range(steps):
        x = x + 1
    return x


def test_a_replay_gives_the_bytes_of_a_direct_run():
    rng = np.random.default_rng(3)
    x, weight, side = devhal.empty((40, 30)), Tensor(rng.random((30, 30), "f")), devhal.Stream()

    def step():
        hidden = ops.relu(x @ weight - 7)
        side.wait_stream(devhal.current_stream())
        with side:
            total = ops.sum(ops.exp(hidden * 0.1), axis=0)
            done = side.record_event()
        devhal.current_stream().wait_event(done)
        pieces = devhal.zeros((40, 30))
        pieces[10:30].copy_(hidden[5:25])
        return pieces + total + np.arange(30, dtype=np.float32)

    with Graph() as graph:
        y = step()
    assert graph.device == DEVICE
    for _ in range(4):
        x.copy_(rng.random((40, 30), "f"))
        graph.replay()
        assert_holds(y, step().asnumpy())


def test_nothing_runs_at_capture_and_a_result_cannot_be_read_before_a_replay():
    x = devhal.zeros(2)
    with Graph() as graph:
        x += 1
        y = x * 2
    assert_holds(x, [0, 0])
    for unready in (y, y + 1):
        with pytest.raises(DeviceError, match="has not been replayed"):
            unready.asnumpy()
    graph.replay()
    graph.replay()
    assert (x.tolist(), y.tolist()) == ([2, 2], [4, 4])


def test_functions_and_other_graphs_run_at_every_replay():
    x, host, calls = devhal.zeros(2), devhal.zeros(2, device=HOST), []
    with Graph() as inner:
        x += chain(x * 0, 1)
    with Graph() as graph:
        inner.replay()
        host.copy_(x)
        stream = devhal.current_stream()
        stream.launch(lambda view, tag: calls.append((tag, view[0])), [host], args=["seen"])
        stream.enqueue(calls.append, reads=[x])
        inner.replay()
    del inner
    for _ in range(3):
        graph.replay()
    assert_holds(x, [6, 6])
    assert calls[::2] == [("seen", 1), ("seen", 3), ("seen", 5)]
    assert calls[1::2] == [stream.native_handle] * 3


def test_a_kernel_is_captured_with_its_numbers_and_reads_what_varies_from_a_tensor():
    put = devhal.Kernel(
        "put(const float* x, const int* at, float* y, int a)", "y[at[0]] = a * x[0];"
    )
    x, at = devhal.ones(1), devhal.zeros(1, devhal.int32)
    if TARGET == "Ascend":
        with pytest.raises(DeviceError, match=r"put: .*cannot compile kernels.*enqueue"):
            put(x, at, x, 1, items=1)
        return
    with Graph() as graph:
        y = devhal.empty(4)
        put(chain(x, 2), at, y, 10, items=1)
        at += 1
        x += 1
    for _ in range(4):
        graph.replay()
    assert_holds(y, [30, 40, 50, 60])


def test_a_graph_keeps_alive_its_inputs_and_the_arguments_of_its_functions(allocated):
    array, seen = np.full(1000, 3, np.float32), []
    imported, alive = devhal.from_dlpack(array, copy=False), weakref.ref(array)
    x, argument = devhal.full(1000, 2.0), ["kept"]
    with Graph() as graph:
        y = x * imported.to(DEVICE)
        devhal.current_stream().launch(seen.append, args=[argument])
    del x, array, imported, argument
    clutter = [devhal.full(1000, 9.0) for _ in range(8)]
    graph.replay()
    assert (set(y.tolist()), seen, alive() is not None) == ({6}, [["kept"]], True)
    del graph, y, clutter
    devhal.synchronize()
    assert (allocated(), alive()) == (0, None)


def test_a_graph_may_be_dropped_while_its_replay_is_queued():
    x = devhal.ones(1000)
    with Graph() as graph:
        y = chain(x)
    with Gate(devhal.current_stream()):
        graph.replay()
        del graph, x
        with devhal.Stream():
            clutter = [devhal.full(1000, 9.0) for _ in range(8)]
    assert {value for each in (y, *clutter) for value in each.tolist()} == {7, 9}


def test_a_dropped_graphs_memory_is_pending_like_an_ops_while_its_replay_is_queued(allocated):
    with Graph() as graph:
        chain(devhal.ones(MiB // 4))
    with Gate(devhal.current_stream()):
        graph.replay()
        del graph
        assert allocated() == 0


def test_a_block_that_does_not_fit_is_named_and_the_runtime_goes_on():
    printed = run_python("""
        devhal.configure(memory_limit="64MiB")
        try:
            with devhal.Graph():
                devhal.ones(10 << 20)
                held = devhal.ones(10 << 20)
        except devhal.OutOfMemoryError as error:
            print(error)
        assert devhal.ones(1).item() == 1
    """)
    assert printed.startswith("Graph: the block for its temporaries")


def test_temporaries_share_one_block_which_the_statistics_count(allocated):
    x = devhal.zeros(MiB // 4)
    devhal.reset_peak_memory_stats()
    with Graph() as graph:
        y = chain(x, 40)
    assert 2 * MiB <= graph.nbytes <= 2 * MiB + 4096  # Ascend's ops have workspaces too.
    assert 0 <= allocated() - 2 * MiB - graph.nbytes < 2048
    assert devhal.max_memory_allocated() - devhal.memory_allocated() < 2 * MiB
    graph.replay()
    assert set(y.tolist()) == {40}


def test_a_tensor_whose_address_was_taken_keeps_its_memory(allocated):
    with Graph() as graph:
        assert devhal.ones(MiB // 4).native_memory()
    assert graph.nbytes == 0
    assert allocated() >= MiB


def test_a_replay_is_ordered_against_other_streams_by_its_bytes():
    first, second = devhal.Stream(), devhal.Stream()
    x, y = devhal.ones(4), devhal.zeros(4)
    with Graph() as graph:
        y[:2].copy_(chain(x[:2]))
    graph.replay()
    unrelated = x + y
    devhal.synchronize()
    with Gate(first), second:
        graph.replay(first)
        ops.add(x[:2], y[2:], out=unrelated[:2])
        second.synchronize()
        x.copy_(5)
        assert not second.query()
        z = y + 0
    assert_holds(z, [7, 7, 0, 0])


def test_replays_of_one_graph_follow_each_other_on_any_streams():
    first, second, threads = devhal.Stream(), devhal.Stream(), []
    with Graph() as graph:
        first.launch(lambda: threads.append(threading.get_ident()))
    with Gate(first):
        graph.replay(first)
        graph.replay(second)
        with pytest.raises(TimeoutError):
            second.synchronize(timeout=0.02)
        assert threads == []
    second.synchronize()
    assert len(set(threads)) == 2


def test_a_wait_for_work_from_before_the_capture_holds_in_a_replay():
    other, order = devhal.Stream(), []
    with Gate(other):
        other.launch(lambda: order.append("earlier"))
        with Graph() as graph:
            devhal.current_stream().wait_stream(other)
            devhal.current_stream().launch(lambda: order.append("replayed"))
        graph.replay()
        with pytest.raises(TimeoutError):
            devhal.current_stream().synchronize(timeout=0.02)
    devhal.synchronize()
    assert order == ["earlier", "replayed"]


def test_a_failure_poisons_only_what_depends_on_it_and_only_in_that_replay():
    x, failing = devhal.ones(2, device=HOST), [False, False, True, False, False]

    def fill(view):
        view[:] = fail() if failing.pop(0) else 5

    with Graph() as graph:
        made = devhal.empty(2, device=HOST)
        devhal.current_stream().launch(fill, writes=[made], name="filler")
        spoiled = chain(made.to(DEVICE))
        del made
        sound = chain(x.to(DEVICE))
    while failing:
        fails = failing[0]
        graph.replay()
        if fails:
            with pytest.raises(DeviceError, match=r"filler failed.*boom"):
                devhal.synchronize()
            with pytest.raises(DeviceError, match="never computed"):
                spoiled.asnumpy()
        else:
            assert_holds(spoiled, [11, 11])
        assert_holds(sound, [7, 7])


def test_poison_in_an_input_passes_through_a_warm_graph():
    x, z = devhal.ones(2), devhal.ones(2)
    with Graph() as graph:
        y, w = chain(x), chain(z)
    for _ in range(3):
        graph.replay()
    devhal.current_stream().enqueue(fail, writes=[x])
    with pytest.raises(DeviceError, match="boom"):
        devhal.synchronize()
    z += 1
    graph.replay()
    with pytest.raises(DeviceError, match=r"never computed.*boom"):
        y.asnumpy()
    assert_holds(w, [8, 8])
    x.copy_(0)
    graph.replay()
    assert_holds(y, [6, 6])


def test_what_cannot_be_captured_raises_and_the_capture_goes_on():
    x, stream, earlier = devhal.ones(2), devhal.current_stream(), devhal.Event()
    elsewhere = devhal.ones(2, device=OTHER)
    with Graph() as graph:
        y = x + 1
        for refused in (
            x.asnumpy,
            x.tolist,
            (elsewhere if TARGET == "Ascend" else x).__dlpack__,
            x.share_memory,
            lambda: pickle.dumps(x),
            devhal.synchronize,
            stream.synchronize,
            stream.__await__,
            earlier.synchronize,
            devhal.Event(enable_timing=True).record,
            stream.access([x]).__enter__,
        ):
            with pytest.raises((DeviceError, BufferError), match="while a graph is captured"):
                refused()
        with pytest.raises(DeviceError, match="a graph for each device"):
            elsewhere + 1
        with pytest.raises(DeviceError, match="capturing another graph"), Graph():
            pass
        with pytest.raises(ValueError, match="still being captured"):
            graph.replay()
        inside = stream.record_event()
    for meaningless in (inside.synchronize, inside.query, inside.wait):
        with pytest.raises(DeviceError, match="recorded in a graph's capture"):
            meaningless()
    with pytest.raises(ValueError, match="only once"), graph:
        pass
    with pytest.raises(ValueError, match="stream belongs to"):
        graph.replay(devhal.Stream(device=OTHER))
    graph.replay()
    assert_holds(y, [2, 2])


def test_a_failed_capture_leaves_nothing_behind(allocated):
    x, graph = devhal.ones(MiB // 4), Graph()

    def work():
        devhal.current_stream().launch(fail, writes=[chain(x).to(HOST)])
        ops.add(x, 1, out=x)
        fail()

    with pytest.raises(KeyError), graph:
        work()
    assert MiB <= allocated() < MiB + 1024
    assert set((x + 1).tolist()) == {2}
    with pytest.raises(ValueError, match="capture failed"):
        graph.replay()
    with graph:
        pass
    graph.replay()
    assert (graph.nbytes, graph.device) == (0, None)


def test_other_threads_tasks_and_the_collector_are_no_part_of_a_capture():
    x, seen = devhal.zeros(1), []

    def bump():
        with DEVICE:
            x.copy_(x + 1)
            seen.append(x.item())

    class Garbage:
        def __del__(self):
            bump()

    async def sibling():
        bump()

    async def capture():
        with Graph() as graph:
            await asyncio.create_task(sibling())
            await asyncio.to_thread(bump)
            cycle = [Garbage()]
            cycle.append(cycle)
            del cycle
            gc.collect()
            x.copy_(x * 10)
        return graph

    asyncio.run(capture()).replay()
    assert (seen, x.item()) == ([1, 2, 3], 30)


def test_an_object_whose_graph_calls_its_method_is_collected():
    class Engine:
        def __init__(self):
            with Graph() as self.graph:
                devhal.current_stream().launch(self.step)

        def step(self):
            steps.append(self.graph.nbytes)

    engine, steps = Engine(), []
    alive = weakref.ref(engine)
    with Gate(devhal.current_stream()):
        engine.graph.replay()
        del engine
        gc.collect()
    devhal.synchronize()
    gc.collect()
    assert (steps, alive()) == ([0], None)


def test_threads_capture_and_replay_at_once():
    shared, start, results = devhal.zeros(8), threading.Barrier(4), []
    with Graph() as common:
        shared.copy_(chain(shared, 3))

    def work(number):
        with devhal.Stream(device=DEVICE):
            x = devhal.full(8, float(number))
            with Graph() as graph:
                start.wait()
                y = chain(x)
            for _ in range(20):
                graph.replay()
                common.replay()
            results.append(y.tolist()[0])

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (sorted(results), set(shared.tolist())) == ([6, 7, 8, 9], {240})


def test_the_race_checker_sees_a_replay_but_not_its_temporaries():
    printed = run_python("""
        devhal.configure(hazards="check")
        x, other = devhal.ones(2), devhal.Stream()
        with devhal.Graph() as quiet:
            x + 1 + 1
        with devhal.Graph() as writer:
            x += 1
        devhal.synchronize()
        quiet.replay()
        quiet.replay(other)
        try:
            writer.replay()
        except devhal.RaceError as error:
            print(error)
    """)
    assert printed.count("replay") >= 2


def test_enqueue_never_blocks_and_is_ordered_like_an_op():
    first, second, handles = devhal.Stream(), devhal.Stream(), []
    x = devhal.zeros(2)
    with Gate(first):
        first.enqueue(handles.append, writes=[x])
        second.enqueue(handles.append, reads=[x])
        with pytest.raises(TimeoutError):
            second.synchronize(timeout=0.02)
        assert handles == []
    second.synchronize()
    assert handles == [first.native_handle, second.native_handle]
    if not ON_CPU:
        with pytest.raises(ValueError, match="out of reach"):
            devhal.Stream(device="cpu").enqueue(handles.append, [x])


def test_a_trace_shows_the_names_of_users_work(tmp_path):
    stream, path = devhal.current_stream(), tmp_path / "trace.json"
    with Graph() as graph:
        stream.launch(lambda: None)
    with devhal.trace(path):
        stream.launch(lambda: None, name="decode </b>")
        stream.enqueue(lambda handle: None, name="cudnn\x1b")
        with stream.access(name="mine"):
            pass
        graph.replay()
        stream.synchronize()
    names = {event["name"] for event in json.loads(path.read_text())["traceEvents"]}
    assert {"decode </b>", r"cudnn\x1b", "mine", "replay"} <= names
