"""What users' kernels, graphs and `enqueue` ask of CUDA, and how the stand-in judges a kernel."""

import threading

import pytest

import devhal
from cuda_support import cu, held, on_standin, own_context, result_of, run, standin, work_calls
from devhal import Graph, Kernel, ops
from support import PATIENCE, assert_holds

UNKNOWN_ERROR = 999
axpy = Kernel("axpy(const T* x, T* y, float a)", "y[i] += a * x[i];")


def calls_of(step):
    """The calls that launch, capture or compile, from a step until its work is done."""
    devhal.synchronize()
    standin.reset_calls()
    step()
    devhal.synchronize()
    bookkeeping = ("cuEventCreate", "cuEventRecord", "cuEventQuery", "cuEventDestroy_v2")
    bookkeeping += ("cuStreamQuery", "cuStreamIsCapturing", "cuStreamGetId")
    return {name: n for name, n in work_calls().items() if name not in bookkeeping}


def counter():
    """A graph of ops, a product, a copy and a kernel, whose replay adds 1 to each element."""
    total, ones = devhal.zeros((2, 2)), devhal.ones((2, 2))
    with Graph() as graph:
        fours = devhal.empty((2, 2))
        fours.copy_(ones @ ones * 2)
        axpy(fours + ops.sum(ones), total, 0.125, items=4)
    return graph, total


def replay(graph, times):
    for _ in range(times):
        graph.replay()
        devhal.synchronize()


def live():
    devhal.synchronize()
    return [standin.live(kind) for kind in ("graph", "executable graph")]


@on_standin
def test_a_warm_kernel_is_one_launch():
    x, y = devhal.ones(5000), devhal.zeros(5000)
    axpy(x, y, 1, items=5000)
    devhal.synchronize()
    with standin.gate(devhal.current_stream().native_handle):
        standin.reset_calls()
        axpy(x, y, 2, items=5000)
        assert work_calls() == {"cuLaunchKernel": 1}
    assert set(y.tolist()) == {3}


@on_standin
def test_a_later_process_runs_a_cached_kernel_with_no_compiler(tmp_path):
    program = """
        y = devhal.empty(2)
        devhal.Kernel("iota(out float* y)", "y[i] = i;")(y, items=2)
        print(y.tolist(), standin.calls().get("nvrtcCompileProgram", 0))
    """
    assert run(program, DEVHAL_CUDA_CACHE=str(tmp_path)) == "[0.0, 1.0] 1"
    assert run(program, DEVHAL_CUDA_CACHE=str(tmp_path)) == "[0.0, 1.0] 0"


@on_standin
def test_a_warm_replay_is_one_graph_launch():
    graph, total = counter()
    replay(graph, 2)
    assert calls_of(graph.replay) == {"cuGraphLaunch": 1}
    assert_holds(total, [[3, 3]] * 2)


@on_standin
def test_a_function_in_the_middle_splits_a_replay_into_two_graph_launches():
    x, seen = devhal.zeros(2), []
    with Graph() as graph:
        y = (x + 1) * 2
        devhal.current_stream().launch(seen.append, args=["between"])
        x.copy_(y + 1)
    replay(graph, 2)
    assert calls_of(graph.replay) == {"cuGraphLaunch": 2}
    assert (x.tolist(), seen) == ([21, 21], ["between"] * 3)


@on_standin
@pytest.mark.parametrize(
    "call",
    [
        "cuStreamCreateWithPriority",
        "cuStreamBeginCapture_v2",
        "cuLaunchKernel",
        "cuStreamEndCapture",
        "cuGraphInstantiateWithFlags",
    ],
)
def test_a_replay_whose_cuda_graph_cannot_be_made_runs_its_steps_and_the_next_tries_again(call):
    graph, total = counter()
    replay(graph, 1)
    streams, graphs = standin.live("stream"), standin.live("graph")
    standin.inject(call, UNKNOWN_ERROR)
    assert "cuGraphLaunch" not in calls_of(graph.replay)
    assert_holds(total, [[2, 2]] * 2)
    assert calls_of(graph.replay)["cuGraphLaunch"] == 1
    assert_holds(total, [[3, 3]] * 2)
    assert standin.live("stream") <= streams
    assert standin.live("graph") == graphs


@on_standin
def test_replays_give_up_on_a_cuda_graph_that_keeps_failing():
    graph, total = counter()
    standin.inject("cuGraphInstantiateWithFlags", UNKNOWN_ERROR, times=100)
    try:
        calls = calls_of(lambda: replay(graph, 8))
    finally:
        standin.inject("cuGraphInstantiateWithFlags", 0, times=0)
    assert calls["cuStreamBeginCapture_v2"] == 3
    assert_holds(total, [[8, 8]] * 2)


@on_standin
def test_a_replay_on_a_borrowed_stream_is_one_graph_launch_behind_its_owners_work():
    graph, total = counter()
    with own_context():
        native = result_of("cuStreamCreateWithPriority", 1, 0)
    stream = devhal.Stream.from_native(native)
    with stream:
        replay(graph, 2)
        assert calls_of(graph.replay) == {"cuGraphLaunch": 1}
    with standin.gate(native):
        graph.replay(stream)
        assert not stream.query()
    assert_holds(total, [[4, 4]] * 2)
    del graph, total, stream
    devhal.synchronize()
    with own_context():
        cu("cuStreamDestroy_v2", native)


@on_standin
def test_a_graph_frees_the_cuda_graph_of_each_stream_that_replayed_it():
    run("""
        from test_kernels_and_graphs import counter, live, replay

        graph, total = counter()
        streams = [devhal.Stream(), devhal.Stream()]
        for stream in streams:
            with stream:
                replay(graph, 3)
        assert live() == [0, 2], live()
        del graph
        assert live() == [0, 0], live()
    """)


def test_an_enqueued_function_calls_cuda_with_no_context_of_its_own_and_is_ordered():
    first, second, called = devhal.Stream(), devhal.Stream(), threading.Event()
    x = devhal.full(1000, 1, devhal.uint8)
    address = x.data_ptr()
    # Loading a kernel or growing a pool may wait for the whole GPU, and so for a held stream.
    with second:
        before, after = x + x, x + x
    devhal.synchronize()

    def fill(handle):
        cu("cuMemsetD8Async", address, 7, 1000, handle)
        called.set()

    with held(second.native_handle):
        ops.add(x, x, out=before, stream=second)
        first.enqueue(fill, writes=[x])
        ops.add(x, x, out=after)
        assert called.wait(PATIENCE)
        assert not first.query()
    assert (set(before.tolist()), set(after.tolist())) == ({2}, {14})


@on_standin
def test_the_standin_refuses_a_kernel_that_only_the_hosts_compiler_accepts():
    kernel = Kernel("f(out float* y, int n)", "float varying[n];\ny[0] = sizeof varying;")
    with pytest.raises(ValueError, match="(?s)line 1 of its body.*must have a constant value"):
        kernel(devhal.empty(1), 2, items=1)


@on_standin
def test_the_standin_shows_a_missing_barrier():
    turn = Kernel(
        "turn(out int* y, int base, bool wait)",
        cuda="""
        __shared__ int all[64];
        const int k = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
        all[k] = base + k;
        if (wait) __syncthreads();
        y[blockIdx.z * 64 + k] = all[63 - k] - base;
        """,
    )
    y, expected = devhal.empty(128, devhal.int32), [*range(63, -1, -1)] * 2
    turn(y, 100, True, grid=(1, 1, 2), block=(8, 4, 2))
    assert y.tolist() == expected
    turn(y, 200, False, grid=(1, 1, 2), block=(8, 4, 2))
    assert y.tolist() != expected


@on_standin
@pytest.mark.parametrize(("lanes", "missed"), [(32, "barrier"), (5, "shuffle")])
def test_the_standin_reports_lanes_that_part_ways(lanes, missed):
    run(f"""
        body = "if (threadIdx.x < n) y[0] = sum_over(j, 3, j);"
        part = devhal.Kernel("part(out int64* y, int n)", cuda=body)
        quiet = os.open(os.devnull, os.O_WRONLY)
        loud = os.dup(2)
        os.dup2(quiet, 2)
        with pytest.raises(devhal.DeviceError, match="gpu:0 has failed"):
            part(devhal.empty(1, devhal.int64), {lanes}, groups=1)
            devhal.synchronize()
        os.dup2(loud, 2)
        assert "never reach a {missed}" in standin.claim_misuse()
    """)
