"""max_opqueue_num and err_msg_mode."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor
from support import Gate, assert_holds, fail, finish, run_python, start_python


@pytest.fixture(autouse=True)
def default_settings():
    yield
    devhal.configure(max_opqueue_num=None, err_msg_mode=None)


def counted(call):
    """The hits, misses and evictions of a call."""
    before = devhal.op_cache_info()
    call()
    return tuple(np.subtract(devhal.op_cache_info(), before)[2:])


def test_the_least_recently_used_plan_is_evicted():
    def add(rows):
        a, b = devhal.ones((rows, 1), device="cpu"), devhal.ones(3, device="cpu")
        return counted(lambda: assert_holds(a + b, np.full((rows, 3), 2)))

    devhal.configure(max_opqueue_num=1)
    add(9)
    devhal.configure(max_opqueue_num="2")
    hit, miss, eviction = (1, 0, 0), (0, 1, 0), (0, 1, 1)
    assert [add(rows) for rows in (2, 9, 3, 9, 2, 3)] == [miss, hit, eviction, hit] + [eviction] * 2
    assert devhal.op_cache_info()[:2] == (2, 2)
    assert counted(lambda: devhal.configure(max_opqueue_num=1)) == (0, 0, 1)
    devhal.configure(max_opqueue_num=None)
    assert devhal.op_cache_info().capacity == 20_000


def test_only_ops_that_broadcast_use_the_cache_on_cpu():
    with devhal.cpu():
        x, stack = devhal.ones((2, 2)), devhal.ones((3, 2, 2))
        assert counted(lambda: (x + x, x * 2, x @ x, -x, devhal.ops.sum(x))) == (0, 0, 0)
        for op in (lambda: stack @ stack, lambda: stack.copy_(x), lambda: x - x[0]):
            op()
            assert counted(op) == (1, 0, 0)


def test_shapes_with_the_same_extents_in_a_row_have_their_own_plans():
    for left, right in [((2, 1), (3,)), ((2,), (1, 3, 1)), ((2, 1, 3), (1,)), ((1,), (2, 1, 3))]:
        a, b = (np.arange(np.prod(s), dtype="f").reshape(s) for s in (left, right))
        assert_holds(Tensor(a) - Tensor(b), a - b)
    with pytest.raises(ValueError, match="do not broadcast"):
        devhal.ones(2) + devhal.ones((1, 3))


def test_evictions_take_nothing_from_queued_work():
    devhal.configure(max_opqueue_num=1)
    row = Tensor(np.arange(5, dtype="f"))
    with Stream(), Gate(devhal.current_stream()):
        results = [devhal.ones((rows, 1, 5)) @ (row + devhal.ones((5, 1))) for rows in range(1, 40)]
    for rows, result in enumerate(results, 1):
        assert_holds(result, np.tile(np.arange(1, 6) * 5, (rows, 1, 1)))


def test_a_million_distinct_shapes_leave_memory_flat():
    printed = run_python(
        """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        lefts = [devhal.empty((n, 1, 0)) for n in range(2, 1002)]
        rights = [devhal.empty((n, 0)) for n in range(2, 1002)]
        for i, a in enumerate(lefts):
            if i == 50:
                early = resident()
            for b in rights:
                a + b
        print(resident() - early < 1 << 20, *devhal.op_cache_info())
        """,
        DEVHAL_DEVICE="cpu",
    )
    assert printed == "True 20000 20000 0 1000000 980000"


def refuse(axis):
    with pytest.raises(ValueError, match=f"has no axis {axis}$"):
        devhal.ops.sum(devhal.ones(2), axis)
    return devhal.last_error()


def test_the_last_error_is_the_processs_or_each_threads():
    with ThreadPoolExecutor(1) as other:
        mine, theirs = refuse(5), other.submit(refuse, 6).result()
        assert mine == "sum: the shape (2,) has no axis 5"
        assert devhal.last_error() == devhal.last_error() == theirs
        devhal.configure(err_msg_mode=0)
        assert devhal.last_error() == mine
        assert other.submit(devhal.last_error).result() == theirs
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(devhal.last_error).result() is None


@pytest.mark.parametrize("mode", ["0", "1"])
def test_a_failure_of_queued_work_is_the_processs_at_once_and_a_threads_when_it_waits(mode):
    devhal.configure(err_msg_mode=mode)
    refuse(7)
    stream, passed = Stream(), threading.Event()
    stream.launch(fail)
    stream.launch(passed.set)
    assert passed.wait(60)
    assert ("boom" in devhal.last_error()) is (mode == "1")
    with pytest.raises(devhal.DeviceError) as caught:
        stream.synchronize()
    assert devhal.last_error() == str(caught.value)


def test_the_variables_count_from_the_start_and_looking_for_devices_is_no_error():
    printed = run_python(
        """
        import threading
        [devhal.is_available(target) for target in ("GPU", "Ascend")]
        print(devhal.last_error(), devhal.op_cache_info().capacity)
        try:
            devhal.Context("tpu")
        except ValueError:
            threading.Thread(target=lambda: print(devhal.last_error())).start()
        """,
        DEVHAL_MAX_OPQUEUE_NUM="7",
        DEVHAL_ERR_MSG_MODE="0",
    )
    assert printed.split() == ["None", "7", "None"]
    result = finish(start_python("devhal.ones(1)", DEVHAL_DUMP="full"))
    assert "DEVHAL_DUMP is wrong: dump_scene: 'full' is not 'lite_exception'" in result.stderr


@pytest.mark.parametrize(
    "apply",
    [
        lambda config: devhal.configure(**config),
        devhal.device_context.ascend.op_debug.aclinit_config,
    ],
    ids=["configure", "aclinit_config"],
)
@pytest.mark.parametrize(
    ("config", "error", "words"),
    [
        ({"max_opqueue_num": "many"}, ValueError, "max_opqueue_num: 'many' is not a count"),
        ({"max_opqueue_num": 0}, ValueError, "max_opqueue_num: '0'"),
        ({"max_opqueue_num": 2**31}, ValueError, "max_opqueue_num: .* to 2147483647"),
        ({"max_opqueue_num": 2.0}, TypeError, "max_opqueue_num must be a str or an int, not float"),
        ({"err_msg_mode": "2"}, ValueError, "err_msg_mode: '2' is not '1' or '0'"),
        ({"err_msg_mode": True}, TypeError, "err_msg_mode must be .*, not bool"),
        ({"err_msg_mode": "\udcff"}, ValueError, "err_msg_mode"),
        ({"dump": "lite_exception"}, TypeError, "dump must be a dict"),
        ({"dump": {}}, ValueError, "dump is empty"),
        ({"dump": {"dump_scene": "watcher"}}, ValueError, "dump_scene: 'watcher' is not"),
        ({"dump": {"dump_scene": 1}}, TypeError, "dump_scene must be a str"),
        ({"dump": {"dump_mode": "all"}}, ValueError, "no key 'dump_mode'"),
        ({"dump": {"dump_path": ""}}, ValueError, "dump_path '' is not a path"),
        ({"dump": {"dump_path": "a\0b"}}, ValueError, "dump_path: .* is not a path"),
        ({"dump": {"dump_path": __file__}}, ValueError, "dump_path: .* is not a folder"),
        ({"profiler": {}}, (TypeError, ValueError), "'profiler'"),
    ],
)
def test_a_bad_setting_is_named_and_nothing_changes(apply, config, error, words):
    with pytest.raises(error, match=words):
        apply({"max_opqueue_num": 5, **config})
    assert devhal.op_cache_info().capacity == 20_000


def test_aclinit_config_governs_the_runtime_without_ascend():
    printed = run_python(
        """
        devhal.ones(1)
        devhal.device_context.ascend.op_debug.aclinit_config({"max_opqueue_num": 12})
        print(devhal.op_cache_info().capacity)
        """,
        DEVHAL_DEVICE="cpu",
    )
    assert printed == "12"
    with pytest.raises(TypeError, match="config must be a dict, not list"):
        devhal.device_context.ascend.op_debug.aclinit_config([])
