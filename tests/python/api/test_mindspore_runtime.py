"""The names that later MindSpore added, each with its effect, and the migration page."""

import functools
import importlib
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import devhal as ms
from support import DEVICE, HOST, OTHER, ROOT, TARGET, Gate, assert_holds, fail

MiB = 1 << 20
PAGE = (ROOT / "docs/start/migration.md").read_text()
_ids = itertools.count(500)


def look_up(path):
    return functools.reduce(getattr, path.split("."), ms)


def paths_in(section, column):
    rows = PAGE.partition(f"## {section}")[2].partition("\n## ")[0].splitlines()
    cells = [row.split("|")[column + 1] for row in rows if row.startswith("| ")]
    return re.findall(r"`(?:with )?((?:hal|runtime|device_context)\.[\w.]+)", " ".join(cells))


def test_the_migration_page_is_right_about_which_names_exist():
    present, absent = paths_in("Names", 1), paths_in("What MindSpore has", 0)
    assert min(len(present), len(absent)) > 10
    for path in present:
        assert callable(look_up(path))
    for path in absent:
        with pytest.raises(AttributeError):
            look_up(path)


@pytest.mark.parametrize(
    "path",
    [
        *(f"hal.{name}" for name in ("device", "stream", "event", "memory")),
        *(f"runtime.{name}" for name in ("stream", "event", "memory", "executor")),
        *(f"device_context.{name}.device" for name in ("cpu", "gpu", "ascend")),
        "device_context.cpu.op_tuning",
        "device_context.gpu.op_precision",
        "device_context.ascend.op_precision",
    ],
)
def test_a_submodule_has_the_same_objects_as_its_package(path):
    module = importlib.import_module(f"devhal.{path}")
    assert module is look_up(path)
    assert module.__all__
    for name in module.__all__:
        assert getattr(module, name) is getattr(look_up(path.rpartition(".")[0]), name)


def test_tensor_copies_its_data():
    source = ms.ops.ones([1, 2])
    made = ms.tensor(source, ms.int32)
    source += 1
    assert (made.dtype, made.device) == (ms.int32, DEVICE)
    assert_holds(made, [[1, 1]])


def test_memory_replay_plays_the_blocks_in_the_current_devices_pool(tmp_path):
    path = tmp_path / "memory_block.csv"
    header = "start_time_stamp,end_time_stamp,size,\n"
    path.write_text(f"{header}1,{2**63 - 1},{2 * MiB},\n2,3,{4 * MiB},\n4,5,{6 * MiB},\n")
    with ms.cpu(next(_ids)):
        assert ms.runtime.memory_replay(str(path)) is None
        assert (ms.runtime.max_memory_allocated(), ms.runtime.memory_allocated()) == (8 * MiB, 0)
        ms.runtime.set_memory(max_size="7MB")
        with pytest.raises(ms.OutOfMemoryError) as caught:
            ms.runtime.memory_replay(path)
        assert (ms.runtime.memory_allocated(), "6.00 MiB" in str(caught.value)) == (0, True)
    with pytest.raises(TypeError, match="file_path must be a file's name"):
        ms.runtime.memory_replay(0)


def test_the_mode_reads_back_and_a_refused_call_leaves_it():
    assert ms.get_context("mode") == ms.PYNATIVE_MODE
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        with pytest.raises(ValueError, match="not a device target"):
            ms.set_context(mode=ms.PYNATIVE_MODE, device_target="TPU")
        assert (ms.get_context("mode"), ms.get_context("device_target")) == (ms.GRAPH_MODE, TARGET)
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def test_each_device_has_one_communication_stream_beside_its_default():
    number = ms.runtime.communication_stream().id
    stream = ms.hal.communication_stream()
    assert (stream.id, stream.device) == (number, DEVICE)
    assert ms.communication_stream(device=OTHER).device == OTHER
    with Gate(ms.default_stream()), stream:
        stream.launch(int)
        stream.synchronize()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(ms.communication_stream, [ms.cpu(next(_ids))] * 16))) == 1


@pytest.fixture
def blocking():
    ms.runtime.launch_blocking()
    yield
    ms.configure(launch_blocking=False, hazards=None)


@pytest.mark.parametrize(
    "work",
    [
        lambda x: x @ x,
        lambda x: x + 1,
        lambda x: ms.Tensor(x),
        lambda x: ms.empty(x.shape, device=HOST).copy_(x),
        lambda x: ms.current_stream().launch(int),
    ],
    ids=["matmul", "add", "copy", "copy_to_host", "launch"],
)
def test_with_launch_blocking_work_completes_before_its_call_returns(work, request):
    x, stream = ms.ones((256, 256)), ms.Stream()
    ms.synchronize()
    stream.launch(fail)  # Only a call that waits for the stream can raise this.
    request.getfixturevalue("blocking")
    with stream, pytest.raises(ms.DeviceError, match="boom"):
        work(x)
    assert stream.query()


def test_with_launch_blocking_a_function_fails_at_its_own_line_once(blocking):
    stream = ms.Stream()
    with pytest.raises(ms.DeviceError, match="boom"):
        stream.launch(fail)
    stream.synchronize()
    ms.configure(launch_blocking=False)
    with Gate(stream):
        assert not stream.query()


def test_launch_blocking_hides_no_race(blocking):
    ms.configure(hazards="check")
    with ms.Stream():
        x = ms.ones(4)
    with ms.Stream(), pytest.raises(ms.RaceError):
        x + 1


def test_set_memory_sizes_the_pool_of_the_current_device():
    with ms.cpu(next(_ids)):
        ms.runtime.set_memory("0.125GB", "0.0625GB", "0.21875GB", "O0", "0GB")
        held, reserved = [], []
        for size in (1, 100 * MiB, 40 * MiB, 30 * MiB):
            held.append(ms.empty(size, ms.uint8))
            reserved.append(ms.memory_reserved() // MiB)
        assert reserved == [128, 128, 192, 224]
        with pytest.raises(ms.OutOfMemoryError):
            ms.empty(60 * MiB, ms.uint8)
    with ms.cpu(next(_ids)):
        ms.empty(1)
        assert ms.memory_reserved() < 64 * MiB


def test_a_maximum_above_the_device_is_the_device():
    with ms.cpu(next(_ids)) as device:
        ms.runtime.set_memory(max_size="1000000GB")
        ms.empty(1)
        assert (
            ms.memory_snapshot(device=device)["devices"][0]["stats"]["limit"] == ms.memory_info()[1]
        )


@pytest.mark.parametrize(
    ("path", "arguments", "error", "words"),
    [
        ("runtime.set_memory", {"max_size": 2}, TypeError, "max_size must be a str"),
        ("runtime.set_memory", {"init_size": "much"}, ValueError, "init_size: 'much'"),
        ("runtime.set_memory", {"optimize_level": "O1"}, ValueError, "no counterpart"),
        ("runtime.set_memory", {"huge_page_reserve_size": "1GB"}, ValueError, "no counterpart"),
        ("device_context.cpu.op_tuning.threads_num", {"num": 0}, ValueError, "1 or more"),
        ("device_context.cpu.op_tuning.threads_num", {"num": "2"}, TypeError, "must be an int"),
        ("device_context.gpu.matmul_allow_tf32", {"value": "no"}, TypeError, "must be a bool"),
        ("set_context", {"save_graphs": True}, TypeError, "save_graphs"),
    ],
)
def test_what_would_have_no_effect_is_refused(path, arguments, error, words):
    with pytest.raises(error, match=words):
        look_up(path)(**arguments)


@pytest.mark.parametrize(
    ("target", "path"),
    [
        ("GPU", "device_context.gpu.op_precision.matmul_allow_tf32"),
        ("Ascend", "device_context.ascend.op_precision.matmul_allow_hf32"),
    ],
)
def test_a_target_rounds_only_the_float32_products_that_were_queued_while_it_may(target, path):
    value = np.float32(1 + 2**-20)
    a, identity = ms.full((128, 128), value), ms.tensor(np.eye(128), ms.float32)
    ms.synchronize()
    allow = look_up(path)
    with Gate(ms.current_stream()):
        before = a @ identity
        allow(True)
        try:
            during = a @ identity
            halves = ms.ops.cast(a, ms.float16) @ ms.ops.cast(identity, ms.float16)
        finally:
            allow(False)
        after = a @ identity
    expected = (value, 1 if target == TARGET else value, 1, value)
    for product, each in zip((before, during, halves, after), expected, strict=True):
        assert_holds(product, each)
