"""Tensors that grow in place: `empty(committed=False)`, `commit` and `decommit`."""

import itertools
import os
import pickle
import threading

import numpy as np
import pytest

import devhal
from support import (
    DEVICE,
    ON_CPU,
    PAGES_MOVE,
    PATIENCE,
    TARGET,
    Gate,
    assert_holds,
    fail,
    run_python,
)

MiB = 2**20
PAGE = 2 * MiB
HAS_KERNELS = TARGET != "Ascend"


def growable(size, dtype="uint8"):
    return devhal.empty(size, dtype, committed=False)


def test_addresses_count_as_nothing(allocated):
    reserved = devhal.memory_reserved()
    cache = growable((2**20, 2**14), "float32")
    assert (cache.nbytes, allocated(), devhal.memory_reserved()) == (64 * 2**30, 0, reserved)


def test_every_growth_keeps_the_address_and_the_contents():
    cache = growable(20 * MiB)
    cache[:1].commit()
    address, ends = cache.native_memory(), [0, 5, PAGE - 1, PAGE + 1, 7 * MiB + 3, 20 * MiB]
    expected = np.zeros(20 * MiB, np.uint8)
    for step, (begin, end) in enumerate(itertools.pairwise(ends), 1):
        cache[:end].commit()
        cache[begin:end] = expected[begin:end] = step
        assert cache.native_memory() == address
        assert_holds(cache[:end], expected[:end])


def test_work_on_bytes_that_are_not_committed_raises_at_the_call():
    cache = growable(1000, "float32")
    cache[:10].commit()
    cache[:10] = 1
    stream = devhal.current_stream()
    uses = {
        "op": lambda t: t + 1,
        "out": lambda t: devhal.ops.neg(devhal.ones(11), out=t),
        "fill": lambda t: t.copy_(0),
        "copy in": lambda t: t.copy_(np.zeros(11, np.float32)),
        "read": lambda t: t.asnumpy(),
        "transfer": lambda t: t.to(devhal.cpu(1)),
        "pickle": pickle.dumps,
        "enqueue": lambda t: stream.enqueue(fail, reads=[t]),
        "access": lambda t: stream.access(writes=[t]).__enter__(),
    }
    if TARGET != "Ascend":
        uses["dlpack"] = lambda t: t.__dlpack__(stream=-1)
    if ON_CPU:
        uses |= {"numpy": np.asarray, "buffer": memoryview}
        uses["launch"] = lambda t: stream.launch(fail, reads=[t])
    for use in uses.values():
        with pytest.raises(devhal.DeviceError, match="bytes 40 to 44 .* are not committed"):
            use(cache[:11])
    assert_holds(cache[:10] * 2, np.full(10, 2))


def test_ordinary_tensors_and_captures_refuse():
    cache = growable(100)
    for call in ("commit", "decommit"):
        with pytest.raises(ValueError, match=f"{call}: .*committed=False"):
            getattr(devhal.ones(3), call)()
        with pytest.raises(devhal.DeviceError, match=f"{call}: .*captured"), devhal.Graph():
            getattr(cache, call)()
    with pytest.raises(ValueError, match="takes no out"):
        devhal.empty(3, committed=False, out=devhal.ones(3))
    with pytest.raises(TypeError, match="committed"):
        devhal.empty(3, committed="no")
    with pytest.raises(ValueError, match="cpu_shared"):
        devhal.empty(3, committed=False, device="cpu_shared")


def test_a_decommit_takes_exactly_its_bytes():
    cache = growable(300)
    cache.commit()
    cache[...] = 7
    cache[100:200].decommit()
    assert_holds(cache[:100], np.full(100, 7))
    assert_holds(cache[200:], np.full(100, 7))
    with pytest.raises(devhal.DeviceError, match="bytes 100 to 200"):
        cache.asnumpy()


def test_a_decommit_does_not_wait_and_queued_work_keeps_its_pages():
    cache = growable(8 * MiB)
    cache.commit()
    cache[...] = 3
    with devhal.Stream() as stream, Gate(stream):
        copy = cache + 1
        cache.decommit()
        with devhal.default_stream():
            devhal.empty_cache()
            other = growable(8 * MiB)
            other.commit()
            other[...] = 9
            assert other[-1].item() == 9
        if PAGES_MOVE:
            assert devhal.memory_stats()["total_eager_free_memory"] >= 8 * MiB
    assert_holds(copy, np.full(8 * MiB, 4))


def test_a_dropped_tensor_keeps_its_pages_for_queued_work():
    cache = growable(4 * MiB)
    cache.commit()
    cache[...] = 3
    with devhal.Stream() as stream, Gate(stream):
        copy = cache + 1
        del cache
        with devhal.default_stream():
            other = growable(4 * MiB)
            other.commit()
            other[...] = 9
            assert other[0].item() == 9
    assert_holds(copy, np.full(4 * MiB, 4))


def test_poison_goes_with_the_bytes():
    cache = growable(100, "float32")
    cache[:10].commit()
    with pytest.raises(KeyError), devhal.current_stream().access(writes=[cache[:10]]):
        fail()
    with pytest.raises(devhal.DeviceError, match="never computed"):
        cache[:10].asnumpy()
    cache.decommit()
    cache[:10].commit()
    assert cache[:10].asnumpy().shape == (10,)


def test_a_graph_of_ops_replays_only_while_their_bytes_are_committed():
    cache = growable(100, "float32")
    cache[:1].commit()
    with devhal.Graph() as graph:
        cache[:50] = 2
    with pytest.raises(devhal.DeviceError, match="replay: bytes 4 to 200"):
        graph.replay()
    cache[:50].commit()
    graph.replay()
    assert_holds(cache[:50], np.full(50, 2))


def test_threads_grow_and_shrink_the_slices_of_one_tensor(allocated):
    rows = growable((4, 3 * MiB + 17))
    wrong = []

    def work(index):
        with DEVICE, devhal.Stream():
            for step in range(1, 25):
                part = rows[index][: 1 + step * 130_000]
                part.commit()
                part[...] = step + index
                wrong.append((part[0].item(), part[-1].item()) != (step + index,) * 2)
                rows[index].decommit()

    threads = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert wrong == [False] * 96
    rows = None
    assert allocated() == 0


def test_where_pages_cannot_move_the_first_commit_takes_the_whole_tensor():
    assert run_python(
        """
        cache = devhal.empty(9 * 2**20, "uint8", committed=False)
        try:
            cache.native_memory()
        except devhal.DeviceError as error:
            assert "commit() some of it first" in str(error)
            print(devhal.memory_allocated())
        cache[:10].commit()
        cache[:10] = 1
        print(devhal.memory_allocated())
        try:
            cache[:11].asnumpy()
        except devhal.DeviceError:
            cache.commit()
            print(cache[9].item(), devhal.memory_allocated())
        del cache
        print(devhal.memory_allocated())
        """,
        DEVHAL_POOL="segment",
    ).split() == ["0", str(9 * MiB), "1", str(9 * MiB), "0"]


if TARGET != "Ascend":

    def test_a_decommit_names_the_export_that_can_reach_the_bytes():
        cache = growable(100, "float32")
        cache.commit()
        holders = [("a DLPack consumer", lambda t: t.__dlpack__())]
        if ON_CPU:
            holders += [("NumPy", np.asarray), ("NumPy", lambda t: t.__array__())]
            holders += [("memoryview", memoryview), ("DLPack", np.from_dlpack)]
        if TARGET == "GPU":
            holders += [("__cuda_array_interface__", lambda t: (t.__cuda_array_interface__, t))]
        for name, export in holders:
            held = export(cache[:10])
            cache[10:].decommit()
            with pytest.raises(devhal.DeviceError, match=f"decommit: .*{name}"):
                cache[9:].decommit()
            del held
            cache.decommit()
            cache.commit()
        access = devhal.current_stream().access(reads=[cache])
        with access, pytest.raises(devhal.DeviceError, match="an open access"):
            cache.decommit()


if HAS_KERNELS:
    APPEND = devhal.Kernel(
        "append(float* cache, const int64* at, int64 n)", "cache[at[0] * n + i] = at[0];"
    )

    def test_one_graph_serves_a_cache_as_it_grows():
        width = 200_000
        cache, at = growable((12, width), "float32"), devhal.zeros(1, "int64")
        with devhal.Graph() as graph:
            APPEND(cache, at, width, items=width)
        for row in range(12):
            cache[row].commit()
            at[...] = row
            graph.replay()
        assert_holds(cache, np.repeat(np.arange(12), width).reshape(12, width))

    def test_poison_in_the_gaps_of_a_view_skips_no_kernel():
        cache, at = growable((4, 8), "float32"), devhal.zeros(1, "int64")
        cache[0].commit()
        with pytest.raises(KeyError), devhal.current_stream().access(writes=[at]):
            fail()
        APPEND(cache, at, 8, items=8)
        with pytest.raises(devhal.DeviceError, match="never computed"):
            cache[0].asnumpy()
        at[...] = 0
        cache[0] = 5
        APPEND(cache, at, 8, items=8)
        assert_holds(cache[0], np.zeros(8))


if PAGES_MOVE:

    def test_bytes_are_charged_by_the_page(allocated):
        cache = growable(64 * MiB)
        cache[PAGE - 100 : PAGE + 1].commit()
        assert allocated() == 2 * PAGE
        cache[PAGE + 10 : PAGE + 20].commit()
        cache[: PAGE + 15].decommit()
        assert allocated() == PAGE
        cache.decommit()
        assert allocated() == 0
        cache[1 : 5 * MiB].commit()
        del cache
        assert allocated() == 0

    def test_a_live_cache_grows_under_a_limit_that_has_no_room_for_a_copy():
        printed = run_python(
            """
            MiB = 2**20
            cache = devhal.empty(2**30, "uint8", committed=False)
            cache[: 30 * MiB].commit()
            cache[: 30 * MiB] = 1
            devhal.zeros(30 * MiB, "uint8")  # Its idle pages must move.
            cache[: 40 * MiB].commit()
            before = devhal.memory_stats()
            try:
                cache[: 70 * MiB].commit()
            except devhal.OutOfMemoryError as error:
                print("The limit is 64.00 MiB" in str(error))
            print(devhal.memory_allocated() == before["total_allocated_memory"])
            print(cache[: 30 * MiB].asnumpy().all())
            cache[: 60 * MiB].commit()
            cache[: 60 * MiB] = 2
            """,
            DEVHAL_MEMORY_LIMIT="64MiB",
        )
        assert printed.split() == ["True"] * 3

    def test_a_commit_waits_for_pages_that_queued_work_still_uses():
        printed = run_python(
            """
            import threading
            old, new = (devhal.empty(40 * 2**20, "uint8", committed=False) for _ in range(2))
            old.commit()
            gate, stream = threading.Event(), devhal.Stream()
            stream.launch(gate.wait)
            with stream:
                old[...] = 1
            old.decommit()
            committer = threading.Thread(target=new.commit)
            committer.start()
            committer.join(0.05)
            print(committer.is_alive())
            gate.set()
            committer.join()
            new[...] = 2
            print(new[-1].item())
            """,
            DEVHAL_MEMORY_LIMIT="64MiB",
        )
        assert printed.split() == ["True", "2"]

    def test_too_many_addresses_is_an_error_that_leaves_some_for_other_tensors():
        printed = run_python("""
            caches = []
            try:
                while True:
                    caches.append(devhal.empty(2**38, "uint8", committed=False))
            except devhal.OutOfMemoryError as error:
                print("addresses" in str(error))
            print(devhal.ones(2**20)[-1].item())
            caches.clear()
            for size in range(2**38, 2**38 + 300 * 2**21, 2**21):
                devhal.empty(size, "uint8", committed=False)[:1].commit()
            """)
        assert printed.split() == ["True", "1.0"]


if ON_CPU:

    def test_a_view_that_escaped_from_a_function_stays_harmless():
        cache, escaped = growable(4 * MiB), []
        cache.commit()
        cache[...] = 1
        with Gate(devhal.current_stream()):  # Once the function has run, a decommit is refused.
            devhal.current_stream().launch(escaped.append, reads=[cache])
            cache.decommit()
        devhal.synchronize()
        other = growable(PAGE)
        other.commit()
        other[...] = 9
        devhal.synchronize()
        assert escaped[0].max() <= 1
        devhal.empty_cache()
        assert escaped[0].max() == 0

    @pytest.mark.parametrize("ending", ["pass", "raise KeyError"])
    def test_an_escaped_view_stays_harmless_in_a_process_with_many_mappings(ending):
        program = f"""
            import contextlib, mmap, threading
            most = int(open("/proc/sys/vm/max_map_count").read())
            crowd = [mmap.mmap(-1, 1) for _ in range(most // 7)]
            cache, other = (devhal.empty((2000, 2**21), "uint8", committed=False) for _ in "ab")
            for slot in range(1, 2000):  # Pages move, and the mappings are counted.
                other[slot].commit()
                other[slot].decommit()

            def keep(view):
                global escaped
                gate.wait()
                escaped = view
                {ending}

            gate = threading.Event()
            cache[:2].commit()
            devhal.current_stream().launch(keep, writes=[cache[:2]])
            cache.decommit()
            gate.set()
            with contextlib.suppress(devhal.DeviceError):
                devhal.synchronize()
            other[:2].commit()
            other[:2] = 9
            devhal.synchronize()
            moved = escaped.max()
            other.decommit()
            devhal.empty_cache()
            print(moved, escaped.max())
        """
        assert run_python(program) == "0 0"

    def test_the_check_finds_an_index_into_a_gap_in_a_call_and_in_a_replay():
        printed = run_python(
            """
            fill = devhal.Kernel("fill(float* cache)", "cache[i] = 1;")
            cache = devhal.empty(2**22, committed=False)
            cache[:10].commit()
            with devhal.Graph() as graph:
                fill(cache, items=11)
            for work in (lambda: fill(cache, items=11), graph.replay):
                cache[:10] = 0
                work()
                try:
                    devhal.synchronize()
                except devhal.DeviceError as error:
                    print(str(error).splitlines()[0].split(": ")[-1])
            cache[:11].commit()
            cache[:11] = 0
            graph.replay()
            print(devhal.ops.sum(cache[:11]).item())
            """,
            DEVHAL_HAZARDS="check",
            DEVHAL_DUMP="lite_exception",
        )
        message = "index 10 of cache is in bytes that are not committed"
        assert printed.splitlines() == [message, message, "11.0"]

    def test_a_forked_child_grows_its_own_copy():
        cache = growable(8 * MiB)
        cache[:10].commit()
        cache[:10] = 1
        devhal.synchronize()
        if (child := os.fork()) == 0:
            cache.commit()
            cache[10:] = 2
            os._exit(int(cache[0].item() + cache[-1].item()))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
        with pytest.raises(devhal.DeviceError, match="not committed"):
            cache[-1].item()


def test_a_failure_that_comes_after_a_decommit_does_not_poison_the_next_owner():
    cache, loader = growable(64), devhal.Stream()
    cache.commit()
    with Gate(loader):
        loader.enqueue(fail, writes=[cache])
        cache.decommit()
        cache.commit()
    with pytest.raises(devhal.DeviceError, match="boom"):
        loader.synchronize()
    assert cache.asnumpy().shape == (64,)


if ON_CPU:  # Only the host's functions get views.

    def test_a_view_that_a_function_keeps_holds_its_bytes():
        cache, kept = growable(64), []
        cache.commit()
        devhal.current_stream().launch(lambda view: kept.append(view[1:]), writes=[cache])
        devhal.current_stream().launch(lambda view: view, writes=[cache])
        devhal.synchronize()
        with pytest.raises(devhal.DeviceError, match="a NumPy array that a function has kept"):
            cache.decommit()
        kept.clear()
        cache.decommit()


def test_repr_needs_no_memory():
    assert repr(growable(3)).startswith("Tensor(<asleep or not all committed>, shape=(3,), dtype=")


if ON_CPU:  # It counts the kernel's mappings.

    def test_pages_that_wander_through_a_cache_leave_few_mappings_behind():
        program = """
            import devhal
            cache = devhal.empty((36000, 2, 2**21), "uint8", committed=False)
            for slot in range(36000):
                cache[slot][0].commit()
                cache[slot - 3].decommit()
            most = int(open("/proc/sys/vm/max_map_count").read())
            print(len(open("/proc/self/maps").readlines()) < most / 2)
        """
        assert run_python(program) == "True"


def test_a_decommit_does_not_hold_a_writer_up_for_a_reader():
    cache, writer, reader = growable(64), devhal.Stream(), devhal.Stream()
    cache.commit()
    with Gate(reader):
        with Gate(writer):
            with writer:
                cache[...] = 3
            with reader:
                copy = cache + 1
            cache.decommit()
        writer.synchronize(timeout=5)
    assert_holds(copy, np.full(64, 4))
