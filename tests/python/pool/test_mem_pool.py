"""MemPool: accounting by request, sleep and wake, and users' allocators."""

import asyncio
import copy
import ctypes
import gc
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import devhal
from devhal import MemPool, use_mem_pool
from support import (
    DEVICE,
    ON_CPU,
    PAGES_MOVE,
    PATIENCE,
    ROOT,
    TARGET,
    Gate,
    assert_holds,
    build_c_library,
    fail,
    run_python,
)

MiB = 2**20


def held(pool):
    return pool.memory_stats()["total_allocated_memory"]


def filled(pool, *sizes):
    with use_mem_pool(pool):
        return [devhal.full(size, 1 + i, "uint8") for i, size in enumerate(sizes)]


def test_a_pool_counts_its_own_tensors_and_the_device_counts_them_too(allocated):
    first, second = MemPool(), MemPool(name="second")
    with use_mem_pool(first):
        a = devhal.ones(1000)
        with use_mem_pool(second):
            b = devhal.ones(MiB)
        devhal.ones(2 * MiB)
    c = a + 1
    assert (held(first), held(second), allocated()) == (4096, 4 * MiB, 4 * MiB + 8192)
    assert first.memory_stats()["max_allocated_memory"] == 8 * MiB + 4096
    first.reset_peak_memory_stats()
    assert first.memory_stats()["max_reserved_memory"] == 4096
    assert (second.name, first.name.startswith("pool ")) == ("second", True)
    del a, b, c
    assert (held(first), held(second), allocated()) == (0, 0, 0)


def test_tensors_outlive_their_pool(allocated):
    tensors = filled(MemPool(), 10, 3 * MiB)
    gc.collect()
    assert_holds(tensors[1] + tensors[0][0], np.full(3 * MiB, 3))
    del tensors
    assert allocated() == 0


def test_each_thread_and_task_has_its_own_choice():
    async def request(size):
        with use_mem_pool(MemPool()) as pool:
            tensors = []
            for _ in range(3):
                tensors.append(devhal.empty(size, "uint8"))
                await asyncio.sleep(0)
            return held(pool)

    async def serve():
        return await asyncio.gather(request(512), request(1024))

    assert asyncio.run(serve()) == [1536, 3072]
    made = []
    with use_mem_pool(MemPool()) as pool:
        thread = threading.Thread(target=lambda: made.append(devhal.ones(9, device=DEVICE)))
        thread.start()
        thread.join()
    assert (len(made), held(pool)) == (1, 0)


def test_a_pool_selects_no_device():
    with devhal.cpu(1), use_mem_pool(MemPool()) as pool:
        tensors = [devhal.ones(128), devhal.ones(128, device=DEVICE)]
    assert (tensors[0].device, held(pool)) == (devhal.cpu(1), 1024)


def test_a_request_over_its_limit_fails_alone():
    pool = MemPool(name="request", limit="4MiB")
    tensors = filled(pool, 3 * MiB)
    with pytest.raises(devhal.OutOfMemoryError, match="'request' holds 3.00 MiB.*limit is 4.00"):
        filled(pool, 2 * MiB)
    with use_mem_pool(pool):
        cache = devhal.empty(4 * MiB, "uint8", committed=False)
    with pytest.raises(devhal.OutOfMemoryError, match="'request'"):
        cache[:1].commit()
    assert held(pool) == pool.memory_stats()["max_allocated_memory"] == 3 * MiB
    assert devhal.ones(2 * MiB)[0].item() == 1
    tensors.append(tensors)  # Only the collector can free it.
    del tensors
    cache[:1].commit()
    assert held(pool) == (2 if PAGES_MOVE else 4) * MiB


def test_small_pools_share_pages():
    devhal.empty_cache()
    before = devhal.memory_reserved()
    tensors = [filled(MemPool(), 1000) for _ in range(1000)]
    assert len(tensors) * 1024 < 2 * MiB >= devhal.memory_reserved() - before


def test_wrong_arguments_name_their_fault(tmp_path):
    library = build_c_library("void* one(void) { return 0; }", tmp_path / "one.so")
    for error, text, call in [
        (TypeError, "name=", lambda: MemPool("weights")),
        (TypeError, "name must be", lambda: MemPool(name=3)),
        (ValueError, "limit", lambda: MemPool(limit=-1)),
        (ValueError, "limit", lambda: MemPool(limit="lots")),
        (TypeError, "limit", lambda: MemPool(limit=True)),
        (TypeError, "keep", lambda: MemPool().sleep("yes")),
        (TypeError, "expected a MemPool", lambda: use_mem_pool(None)),
        (TypeError, "cannot pickle or copy", lambda: copy.copy(MemPool())),
        (ValueError, "cannot load", lambda: devhal.PluggableAllocator(tmp_path / "no", "a", "b")),
        (ValueError, "cannot load", lambda: devhal.PluggableAllocator("", "malloc", "free")),
        (ValueError, "no function 'two'", lambda: devhal.PluggableAllocator(library, "one", "two")),
        (TypeError, "free_fn_name", lambda: devhal.PluggableAllocator(library, "one")),
    ]:
        with pytest.raises(error, match=text):
            call()
    assert MemPool(limit=1e9).limit == 10**9


def test_where_pages_cannot_move_a_sleep_gives_the_reason():
    printed = run_python(
        """
        with devhal.use_mem_pool(devhal.MemPool()) as pool:
            x = devhal.ones(3)
        try:
            pool.sleep()
        except devhal.DeviceError as error:
            print(error)
        assert not pool.is_asleep and (x + 1).tolist() == [2, 2, 2]
        """,
        DEVHAL_POOL="segment" if PAGES_MOVE else "remap",
    )
    assert ("not 'remap'" if PAGES_MOVE else "no virtual memory") in printed


if PAGES_MOVE:
    SIZES = (100, 5 * MiB + 1, 700_000, 700_000, 40 * MiB)

    @pytest.mark.parametrize("keep", [False, True])
    def test_a_sleep_gives_up_the_pages_and_keeps_the_addresses(keep, allocated):
        pool, other = MemPool(name="weights"), MemPool()
        pairs = [(*filled(pool, size), *filled(other, size)) for size in SIZES]
        addresses, own = [own.data_ptr() for own, _ in pairs], held(pool)
        devhal.synchronize()
        devhal.empty_cache()
        reserved = devhal.memory_reserved()
        for _ in range(2):
            pool.sleep(keep)
            assert (pool.is_asleep, held(pool), allocated()) == (True, 0, held(other))
            assert reserved - devhal.memory_reserved() > own - MiB
        for use in (lambda: pairs[0][0] + 1, pairs[1][0].asnumpy, lambda: filled(pool, 1)):
            with pytest.raises(devhal.DeviceError, match="'weights' is asleep"):
                use()
        for _ in range(2):
            pool.wake()
            assert (pool.is_asleep, held(pool), devhal.memory_reserved()) == (False, own, reserved)
        assert [own.data_ptr() for own, _ in pairs] == addresses
        for own, neighbour in pairs:
            if not keep:
                with pytest.raises(devhal.DeviceError, match="dropped when .*'weights' slept"):
                    (own + 1).asnumpy()
                own[...] = 1
            assert_holds(own + neighbour, np.full(own.size, 2))

    def test_a_sleep_waits_for_queued_uses_and_keeps_what_they_write():
        pool = MemPool()
        x, dropped = filled(pool, 4 * MiB, 4 * MiB)
        sleeper = threading.Thread(target=pool.sleep, args=(True,))
        with devhal.Stream() as stream, Gate(stream):
            x += dropped
            del dropped
            sleeper.start()
            sleeper.join(0.05)
            assert sleeper.is_alive()
        sleeper.join(PATIENCE)
        pool.wake()
        assert_holds(x, np.full(4 * MiB, 3))

    def test_a_sleep_leaves_a_failure_for_the_next_wait():
        pool, stream = MemPool(), devhal.Stream()
        (x,) = filled(pool, MiB)
        stream.enqueue(fail, writes=[x])
        pool.sleep(keep=True)
        pool.wake()
        with pytest.raises(devhal.DeviceError, match="boom"):
            stream.synchronize()
        with pytest.raises(devhal.DeviceError, match="never computed.*boom"):
            x.asnumpy()

    @pytest.mark.parametrize("dropped", [{0}, {1}, {1, 4}, {0, 1, 2, 3, 4}])
    def test_what_is_freed_while_asleep_is_freed_once(dropped, allocated):
        devhal.synchronize()
        devhal.empty_cache()
        reserved, pool = devhal.memory_reserved(), MemPool()
        tensors = dict(enumerate(filled(pool, *SIZES)))
        pool.sleep(keep=True)
        for index in dropped:
            del tensors[index]
        pool.wake()
        assert held(pool) == allocated() == sum(-(-SIZES[i] // 512) * 512 for i in tensors)
        assert all((tensors[i].asnumpy() == 1 + i).all() for i in tensors)
        pool.sleep()
        del pool, tensors
        devhal.empty_cache()
        assert (allocated(), devhal.memory_reserved()) == (0, reserved)

    def test_a_cache_sleeps_with_exactly_its_committed_bytes():
        with use_mem_pool(MemPool()) as pool:
            cache = devhal.empty(2**30, "uint8", committed=False)
        for part in (cache[5:100], cache[9 * MiB : 11 * MiB]):
            part.commit()
            part[...] = 4
        pool.sleep(keep=True)
        for call in (cache[:1].commit, cache.decommit):
            with pytest.raises(devhal.DeviceError, match="asleep"):
                call()
        pool.wake()
        assert held(pool) == 6 * MiB
        assert_holds(cache[9 * MiB : 11 * MiB], np.full(2 * MiB, 4))
        with pytest.raises(devhal.DeviceError, match="not committed"):
            cache[4:100].asnumpy()

    def test_a_graph_from_before_a_sleep_replays_after_it():
        pool = MemPool()
        with use_mem_pool(pool):
            weights = devhal.ones(MiB)
            with devhal.Graph() as graph:
                y = (weights + 1) * 3
        graph.replay()
        with pytest.raises(devhal.DeviceError, match="sleep: .*captured"), devhal.Graph():
            pool.sleep()
        pool.sleep()
        with pytest.raises(devhal.DeviceError, match="replay: .*asleep"):
            graph.replay()
        pool.wake()
        graph.replay()
        with pytest.raises(devhal.DeviceError, match="dropped"):
            y.asnumpy()
        weights[...] = 2
        graph.replay()
        assert_holds(y, np.full(MiB, 9))

    def test_a_wake_that_runs_out_of_memory_changes_nothing():
        printed = run_python(
            """
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                weights = devhal.full(40 * 2**20, 7, "uint8")
            pool.sleep(keep=True)
            other = devhal.empty(40 * 2**20, "uint8")
            before = devhal.memory_stats()
            try:
                pool.wake()
            except devhal.OutOfMemoryError:
                print(pool.is_asleep, devhal.memory_stats() == before)
            del other
            pool.wake()
            print(weights.asnumpy().min())
            """,
            DEVHAL_MEMORY_LIMIT="64MiB",
        )
        assert printed.split() == ["True", "True", "7"]

    def test_threads_that_use_a_pool_get_values_or_refusals_while_it_sleeps_and_wakes():
        pool, stop, seen = MemPool(), threading.Event(), []

        def work(size):
            with DEVICE, devhal.Stream(), use_mem_pool(pool):
                while not stop.is_set():
                    try:
                        seen.append((devhal.Tensor(np.ones(size, np.int32)) * 5)[-1].item())
                    except devhal.DeviceError as error:
                        seen.append(5 if "is asleep" in str(error) else error)

        threads = [threading.Thread(target=work, args=(size,)) for size in (10, MiB // 2)]
        for thread in threads:
            thread.start()
        for _ in range(30):
            pool.sleep(keep=True)
            pool.wake()
            devhal.empty_cache()
        stop.set()
        for thread in threads:
            thread.join(PATIENCE)
        assert (set(seen), held(pool)) == ({5}, 0)

    def test_snapshots_the_viewer_and_replay_count_pools_growth_and_sleep(tmp_path):
        path = tmp_path / "snapshot.json"
        run_python(f"""
            devhal.configure(memory_history=True)
            with devhal.use_mem_pool(devhal.MemPool(name="<weights>")) as pool:
                weights = devhal.empty(6 * 2**20, "uint8")
                cache = devhal.empty(2**30, "uint8", committed=False)
            cache[: 7 * 2**20].commit()
            cache[3 * 2**20 :].decommit()
            pool.sleep()
            devhal.empty(12 * 2**20, "uint8")
            pool.wake()
            devhal.memory_snapshot({str(path)!r})
            """)
        snapshot = json.loads(path.read_text())
        device = next(each for each in snapshot["devices"] if each["blocks"])
        sizes = sorted(block["bytes"] // MiB for block in device["blocks"])
        assert (sizes, device["stats"]["allocated"]) == ([2, 2, 6], 10 * MiB)
        assert {snapshot["pools"][block["pool"]] for block in device["blocks"]} == {"<weights>"}
        assert {snapshot["sites"][block["site"]]["line"] for block in device["blocks"]} == {5, 7}
        assert device["history"]["peak"]["bytes"] == device["stats"]["peak_allocated"] == 14 * MiB

        def command(*arguments):
            line = [sys.executable, "-m", "devhal", *arguments, path, "--json"]
            return subprocess.run(line, capture_output=True, text=True, check=True).stdout

        assert "<weights>" in command("view")
        assert str(14 * MiB) in command("replay", "--simulate")


STANDIN = {"GPU": "libcuda.so.1", "Ascend": "libascendcl.so"}.get(TARGET)

if STANDIN and hasattr(ctypes.CDLL(STANDIN), "standin_calls"):

    @pytest.mark.parametrize("out_of_memory", [False, True])
    def test_a_failure_of_any_call_to_the_driver_loses_nothing(out_of_memory):
        lack, fault = (2, 1) if TARGET == "GPU" else (207001, 100000)
        printed = run_python(f"""
            import itertools, sys
            sys.path.append({str(ROOT / "tests/standins/common")!r})
            from standin import Standin
            standin, MiB = Standin({STANDIN!r}), 2**20
            names = {{"GPU": "cuMemCreate cuMemMap cuMemSetAccess cuMemGetInfo_v2 cuMemcpyAsync",
                     "Ascend": "aclrtMallocPhysical aclrtMapMem aclrtGetMemInfo aclrtMemcpy"}}
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                tensors = [devhal.full(size, 3, "uint8") for size in (9, 3 * MiB)]
                cache = devhal.empty(64 * MiB, "uint8", committed=False)
            cache[:9].commit()
            tensors.append(cache[:9].copy_(3))
            def state():
                return pool.is_asleep, pool.memory_stats()["total_allocated_memory"]
            for name in names[{TARGET!r}].split():
                refused = 0
                for change in (cache[: 5 * MiB].commit, lambda: pool.sleep(keep=True), pool.wake):
                    for skip in itertools.count():
                        before = state(), devhal.memory_allocated()
                        code = {lack if out_of_memory else fault}
                        standin.inject(name, code, skip=skip, times=99)
                        try:
                            change()
                            break
                        except devhal.DeviceError:
                            refused += 1
                        finally:
                            standin.inject(name, 0, times=0)
                        assert before == (state(), devhal.memory_allocated()), (name, skip)
                print(refused > 0 and all((each.asnumpy() == 3).all() for each in tensors))
                cache[9:].decommit()
                devhal.empty_cache()
            """)
        assert set(printed.split()) == {"True"}


if TARGET == "GPU":

    def test_a_sleep_names_the_export_that_could_reach_the_pages():
        pool = MemPool()
        (x,) = filled(pool, 4 * MiB)
        capsule = x.__dlpack__()
        with pytest.raises(devhal.DeviceError, match="a DLPack consumer can still reach"):
            pool.sleep()
        assert x[0].item() == 1
        del capsule
        pool.sleep()


if ON_CPU:

    @pytest.mark.parametrize("keep", [False, True])
    def test_an_outside_view_reads_zeros_and_never_another_tensor(keep):
        pool = MemPool()
        views = [np.asarray(tensor) for tensor in filled(pool, *SIZES)]
        pool.sleep(keep)
        others = [devhal.full(size, 99, "uint8") for size in SIZES]
        devhal.synchronize()
        assert [view.max() for view in views] == [0] * len(SIZES)
        del others
        pool.wake()
        assert [view.max() for view in views] == ([1, 2, 3, 4, 5] if keep else [0] * 5)

    def test_numpy_arrays_and_shared_tensors_stay_out_of_a_pool():
        with devhal.numpy_allocator(), use_mem_pool(MemPool()) as pool:
            array = np.ones(MiB)
            shared = devhal.ones(MiB).share_memory()
        pool.sleep()
        assert (array.min(), shared.asnumpy().min()) == (1, 1)

    def test_the_resident_size_agrees_with_the_statistics():
        printed = run_python("""
            def resident():
                devhal.synchronize()
                return int(open("/proc/self/statm").read().split()[1]) * 4096
            devhal.ones(2**20)
            devhal.empty_cache()
            start = resident()
            def agree():
                print(abs(resident() - start - devhal.memory_reserved()) < 3 * 2**20)
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                weights = devhal.ones(2**24)
                cache = devhal.empty(2**28, committed=False)
            cache[: 2**23].commit()
            cache[: 2**23] = 1
            agree()
            pool.sleep(keep=True)
            print(devhal.memory_reserved() == 0)
            agree()
            pool.wake()
            agree()
            """)
        assert printed.split() == ["True"] * 4

    def test_a_disk_that_cannot_keep_the_contents_leaves_the_pool_awake(tmp_path):
        (tmp_path / "file").touch()
        printed = run_python(
            f"""
            import os, resource
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                weights = devhal.ones(2**20)
            def try_to_sleep():
                try:
                    pool.sleep(keep=True)
                except devhal.DeviceError as error:
                    print(str(error).split(": ")[2].split(".")[0])
                assert not pool.is_asleep and weights.asnumpy().all()
            try_to_sleep()
            os.environ["XDG_CACHE_HOME"] = {str(tmp_path)!r}
            resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
            try_to_sleep()
            resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            pool.sleep(keep=True)
            print(os.listdir({str(tmp_path / "devhal")!r}))
            """,
            XDG_CACHE_HOME=str(tmp_path / "file"),
        )
        assert printed.splitlines() == ["Not a directory", "File too large", "[]"]

    def test_a_disk_that_fills_up_or_fails_halfway_loses_nothing(tmp_path):
        source = """
            #define _GNU_SOURCE
            #include <dlfcn.h>
            #include <errno.h>
            #include <unistd.h>
            int calls_left = -1;
            #define FAILING(name, Data, error) \\
              ssize_t name(int file, Data data, size_t bytes, off_t at) { \\
                ssize_t (*real)(int, Data, size_t, off_t) = dlsym(RTLD_NEXT, #name); \\
                if (calls_left-- == 0) return errno = error, -1; \\
                return real(file, data, bytes > 1000000 ? 1000000 : bytes, at); \\
              }
            FAILING(pwrite, const void*, ENOSPC)
            FAILING(pread, void*, EIO)
            """
        printed = run_python(
            """
            import ctypes, itertools
            calls_left = ctypes.c_int.in_dll(ctypes.CDLL(None), "calls_left")
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                tensors = [devhal.full(n, 3, "uint8", device=d) for n in (9, 2**21)
                           for d in ("cpu:0", "cpu:1")]
            for change in (lambda: pool.sleep(keep=True), pool.wake):
                before = pool.is_asleep, pool.memory_stats(), devhal.memory_allocated()
                for call in itertools.count():
                    calls_left.value = call
                    try:
                        change()
                        break
                    except devhal.DeviceError as error:
                        assert "No space left" in str(error) or "Input/output" in str(error)
                    after = pool.is_asleep, pool.memory_stats(), devhal.memory_allocated()
                    assert after == before
                print(call)
            print(all((tensor.asnumpy() == 3).all() for tensor in tensors))
            """,
            LD_PRELOAD=str(build_c_library(source, tmp_path / "disk.so")),
        )
        assert printed.split() == ["8", "8", "True"]

    def test_parent_and_child_each_wake_their_own_copy():
        pool = MemPool()
        (x,) = filled(pool, 4 * MiB)
        pool.sleep(keep=True)
        woken, tell = os.pipe()
        if (child := os.fork()) == 0:
            os.read(woken, 1)
            pool.wake()
            os._exit(int(x.asnumpy().min()))
        pool.wake()
        x += 5
        os.write(tell, b".")
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
        assert x[0].item() == 6

    def test_a_child_of_a_fork_in_the_middle_of_a_sleep_can_wake_the_pool():
        pool = MemPool()
        (x,) = filled(pool, 4 * MiB)
        devhal.synchronize()
        sleeper = threading.Thread(target=pool.sleep)
        with Gate(devhal.Stream(), reads=[x]):
            sleeper.start()
            while not pool.is_asleep:
                os.sched_yield()
            if (child := os.fork()) == 0:
                pool.wake()
                os._exit(int(x.asnumpy().min()))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1
        sleeper.join(PATIENCE)

    def test_an_interrupted_sleep_leaves_the_pool_awake():
        printed = run_python("""
            import signal, threading
            with devhal.use_mem_pool(devhal.MemPool()) as pool:
                x = devhal.ones(2**20)
            gate = threading.Event()
            devhal.Stream().launch(lambda view: gate.wait(), reads=[x])
            signal.signal(signal.SIGALRM, lambda *_: pool.wake())
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            try:
                pool.sleep()
            except devhal.DeviceError as error:
                print("in the middle" in str(error), pool.is_asleep, x[0].item())
            gate.set()
            """)
        assert printed == "True False 1.0"


ALLOCATORS = {
    "CPU": "#define TAKE(p, n) p = malloc(n)\n#define GIVE free",
    "GPU": """
        #define CALL(name) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))
        #define TAKE(p, n) ((int (*)(void**, size_t))CALL("cuMemAlloc_v2"))(&p, n)
        #define GIVE ((int (*)(void*))CALL("cuMemFree_v2"))
        """,
    "Ascend": """
        #define CALL(name) dlsym(dlopen("libascendcl.so", RTLD_NOW), name)
        #define TAKE(p, n) ((int (*)(void**, size_t, int))CALL("aclrtMalloc"))(&p, n, 0)
        #define GIVE ((int (*)(void*))CALL("aclrtFree"))
        """,
}

if TARGET in ALLOCATORS:

    @pytest.fixture
    def library(tmp_path):
        source = f"""
            #include <dlfcn.h>
            #include <stdlib.h>
            {ALLOCATORS[TARGET]}
            _Atomic long live;
            void* Alloc(size_t bytes, int device, void* stream) {{
              void* pointer = 0;
              if (bytes < 1 << 26) TAKE(pointer, bytes);
              if (pointer) live += bytes;
              return pointer;
            }}
            void Free(void* pointer, size_t bytes, void* stream) {{ GIVE(pointer); live -= bytes; }}
            void* Odd(size_t bytes, int device, void* stream) {{ return (void*)4097; }}
            void* Far(size_t bytes, int device, void* stream) {{ return (void*)4096; }}
            void Keep(void* pointer, size_t bytes, void* stream) {{}}
            """
        return str(build_c_library(source, tmp_path / "allocator.so"))

    def live_in(library):
        return ctypes.c_long.in_dll(ctypes.CDLL(library), "live").value // 512 * 512

    def test_a_mindspore_program_takes_one_tensor_from_its_allocator(library, allocated):
        ms = devhal
        functions = ms.runtime.PluggableAllocator(
            path_to_so_file=library, alloc_fn_name="Alloc", free_fn_name="Free"
        )
        pool = ms.runtime.MemPool(functions)
        outside = ms.ops.Ones()((512, 512), ms.float32)
        with ms.runtime.use_mem_pool(pool):
            inside = ms.ops.Ones()((512, 512), ms.float32)
        assert_holds(outside + inside, np.full((512, 512), 2))
        assert (live_in(library), held(pool), allocated()) == (MiB, MiB, 2 * MiB)
        assert pool.allocator.alloc_fn_ptr != pool.allocator.free_fn_ptr
        with pytest.raises(devhal.DeviceError, match="PluggableAllocator"):
            pool.sleep()
        devhal.synchronize()
        del inside
        assert live_in(library) == 0

    def test_an_allocator_gets_its_memory_back_only_after_the_queued_uses(library):
        (x,) = filled(MemPool(devhal.PluggableAllocator(library, "Alloc", "Free")), MiB)
        with devhal.Stream() as stream, Gate(stream):
            y = x + 1
            del x
            devhal.empty_cache()
            assert live_in(library) == MiB
        assert_holds(y, np.full(MiB, 2))
        devhal.synchronize()
        devhal.empty_cache()
        assert live_in(library) == 0

    def test_what_an_allocator_cannot_give_is_an_error(library, allocated):
        faults = [("Alloc", devhal.OutOfMemoryError, "returned null"), ("Odd", ValueError, "16")]
        faults += [("Far", ValueError, "host cannot reach")] if ON_CPU else []
        for name, error, text in faults:
            pool = MemPool(devhal.PluggableAllocator(library, name, "Keep"))
            with pytest.raises(error, match=text):
                filled(pool, 2**26)
            assert (held(pool), allocated()) == (0, 0)


if PAGES_MOVE:  # OpenCL cannot sleep.

    def test_sleep_refuses_an_open_access():
        pool = MemPool()
        (tensor,) = filled(pool, 2 * MiB)
        with (
            devhal.current_stream().access([], [tensor]),
            pytest.raises(devhal.DeviceError, match="an open access"),
        ):
            pool.sleep(keep=True)
        assert not pool.is_asleep

    def test_a_graph_keeps_its_array_operands_through_a_sleep():
        with use_mem_pool(MemPool()) as pool:
            x = devhal.ones(4)
            with devhal.Graph() as graph:
                y = x + np.arange(4, dtype=np.float32)
        pool.sleep()
        pool.wake()
        x[...] = 2
        graph.replay()
        assert_holds(y, [2, 3, 4, 5])


def test_a_pool_inside_a_capture_gets_the_temporaries():
    pool, x = MemPool(), devhal.ones(MiB)
    with devhal.Graph() as graph, use_mem_pool(pool):
        devhal.ops.sum(x + 1)
    assert held(pool) >= graph.nbytes >= 4 * MiB


if ON_CPU:  # Only the host's contents go to files.

    def test_small_sleeping_pools_need_no_files_and_are_named_when_memory_runs_out():
        program = """
            import devhal, resource
            resource.setrlimit(resource.RLIMIT_NOFILE, (20, 20))
            devhal.configure(memory_limit="32MiB")
            pools = [devhal.MemPool() for _ in range(40)]
            for pool in pools:
                with devhal.use_mem_pool(pool):
                    pool.tensor = devhal.ones(2**17)
                pool.sleep(keep=True)
            try:
                devhal.empty(2**22)
            except devhal.OutOfMemoryError as error:
                print("Sleeping MemPools keep 20.00 MiB" in str(error))
            pool.wake()
            print(pool.tensor[-1].item())
        """
        assert run_python(program).split() == ["True", "1.0"]
