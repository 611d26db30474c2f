import gc
import json
import os
import sys

import numpy as np
import pytest

import devhal
from support import DEVICE, run_python

MIB = 1 << 20


@pytest.fixture(autouse=True)
def restore_the_settings():
    gc.collect()
    yield
    devhal.configure(memory_history=None, oom_snapshot=None, memory_limit=None)
    gc.collect()  # A caught error keeps its test's blocks.


def block(size, device=None):
    return devhal.empty(size, dtype=devhal.uint8, device=device), sys._getframe().f_lineno


def take(device=DEVICE):
    snapshot = devhal.memory_snapshot(device=device)
    (entry,) = snapshot["devices"]
    return entry, snapshot["sites"]


def calls(entry, sites):
    events = entry["history"]["events"]
    return [
        (op, size, sites[site]["function"])
        for op, size, site in zip(events["op"], events["bytes"], events["site"], strict=True)
        if op not in ("reserve", "release")
    ]


def test_with_no_recording_a_snapshot_has_the_blocks_and_segments():
    kept = block(12345)
    entry, sites = take()
    (found,) = (each for each in entry["blocks"] if each["bytes"] == kept[0].nbytes)
    assert (entry["history"], sites[found["site"]]) == (None, None)
    assert entry["stats"]["allocated"] == devhal.memory_allocated()
    assert sum(segment["bytes"] for segment in entry["segments"]) == devhal.memory_reserved()


def test_a_snapshot_opens_no_device():
    assert run_python("print(devhal.memory_snapshot()['devices'])") == "[]"


def test_allocations_and_frees_are_recorded_with_their_lines():
    earlier = block(777)
    devhal.configure(memory_history=True)
    kept, line = block(3000)
    del earlier
    entry, sites = take()
    this_test = sys._getframe().f_code.co_name
    assert calls(entry, sites) == [("alloc", 3000, "block"), ("free", 777, this_test)]
    (found,) = (each for each in entry["blocks"] if each["bytes"] == kept.nbytes)
    assert sites[found["site"]] == {"file": __file__, "line": line, "function": "block"}
    assert 777 in [each["bytes"] for each in entry["history"]["start"]["blocks"]]


def test_dropped_events_are_counted_and_cost_no_block_its_site():
    devhal.configure(memory_history=10)
    kept, _ = block(3000)
    block(8 * MIB)
    for _ in range(50):
        block(512)
    entry, sites = take()
    history = entry["history"]
    assert len(history["events"]["op"]) == 10
    assert history["dropped"] >= 93
    (found,) = (each for each in entry["blocks"] if each["bytes"] == kept.nbytes)
    assert sites[found["site"]]["function"] == "block"
    assert {"site": found["site"], "bytes": 8 * MIB + 3072, "blocks": 2} in history["peak"]["sites"]


def test_each_device_has_its_own_recording():
    devhal.configure(memory_history=True, device="cpu:5")
    kept = [block(1111, "cpu:5"), block(2222, "cpu:6")]
    devices = {entry["device"]: entry for entry in devhal.memory_snapshot()["devices"]}
    assert devices["cpu:5"]["history"]["events"]["bytes"][-1] == kept[0][0].nbytes
    assert [each["bytes"] for each in devices["cpu:6"]["blocks"]] == [2222]
    assert devices["cpu:6"]["history"] is None


@pytest.mark.parametrize("device", ["cpu_pinned", "cpu_shared"])
def test_other_host_memory_is_recorded(device):
    devhal.configure(memory_history=True)
    block(4321, device)
    assert [call[:2] for call in calls(*take(device))][-2:] == [("alloc", 4321), ("free", 4321)]


def test_numpy_arrays_are_charged_to_the_line_that_called_numpy():
    devhal.configure(memory_history=True)
    with devhal.numpy_allocator():
        array = np.ones(5000, np.uint8)
    assert calls(*take("cpu")) == [("alloc", array.nbytes, sys._getframe().f_code.co_name)]


def test_a_file_name_that_is_not_utf8_gives_a_file_that_is(tmp_path):
    devhal.configure(memory_history=True)
    eval(compile("devhal.empty(1)", os.fsdecode(b'\xff"\n\xc3\xa9.py'), "eval"))
    devhal.memory_snapshot(tmp_path / os.fsdecode(b"\xfe.json"))
    (path,) = tmp_path.iterdir()
    assert json.loads(path.read_text("utf-8"))["sites"][1]["file"].endswith('ff"\né.py')


def test_running_out_writes_a_snapshot_that_the_error_names(tmp_path):
    devhal.configure(oom_snapshot=tmp_path / "new" / "oom-{pid}.json")
    kept, _ = block(MIB)
    devhal.configure(memory_limit=devhal.memory_reserved(), device=DEVICE)
    with pytest.raises(devhal.OutOfMemoryError) as caught:
        block(1 << 40)
    message, _, path = str(caught.value).partition("\nsnapshot: ")
    assert path == str(tmp_path / "new" / f"oom-{os.getpid()}.json")
    with open(path) as file:
        snapshot = json.load(file)
    (entry,) = (each for each in snapshot["devices"] if message.startswith(each["device"] + " "))
    assert snapshot["error"] == message
    assert calls(entry, snapshot["sites"]) == [
        ("alloc", kept.nbytes, "block"),
        ("out_of_memory", 1 << 40, "block"),
    ]


def test_a_snapshot_that_cannot_be_written_leaves_the_error_as_it_is(tmp_path):
    (tmp_path / "file").touch()
    devhal.configure(oom_snapshot=tmp_path / "file" / "oom.json")
    with pytest.raises(devhal.OutOfMemoryError, match="asked for .*\nno snapshot: .*Not a dir"):
        block(1 << 46)


def test_a_request_that_succeeds_on_a_second_try_writes_no_snapshot(tmp_path):
    program = """
        with devhal.numpy_allocator():
            array = np.ones(8 << 20, np.uint8)
            array.resize((8 << 20) + 1, refcheck=False)  # It first asks for a quarter more.
        """
    limits = {"DEVHAL_MEMORY_LIMIT": "17MiB", "DEVHAL_POOL": "none"}
    run_python(program, DEVHAL_OOM_SNAPSHOT=str(tmp_path / "oom.json"), **limits)
    assert list(tmp_path.iterdir()) == []


def test_the_variable_turns_the_recording_on_and_a_forked_child_goes_on_with_it():
    program = """
        import os
        kept = devhal.empty(100, device="cpu")
        if os.fork() == 0:
            del kept
            history = devhal.memory_snapshot(device="cpu")["devices"][0]["history"]
            print(history["limit"], history["events"]["op"])
            os._exit(0)
        os.wait()
        """
    printed = run_python(program, DEVHAL_MEMORY_HISTORY="1")
    assert printed == "1000000 ['reserve', 'alloc', 'free']"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("target")
    devhal.memory_snapshot(tmp_path / "link")
    assert json.loads((tmp_path / "target").read_text())["version"] == 1


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: devhal.configure(memory_history=-1), ValueError, "'-1' is not 0 .off., 1 .on."),
        (lambda: devhal.configure(memory_history=10**9), ValueError, "up to 100000000"),
        (lambda: devhal.configure(memory_history="on"), TypeError, "must be an int"),
        (lambda: devhal.configure(oom_snapshot="/"), ValueError, "is a folder"),
        (lambda: devhal.memory_snapshot("/absent/a.json"), ValueError, "a.json: No such file"),
        (lambda: devhal.memory_snapshot("a\0b"), ValueError, "is not a path"),
        (lambda: devhal.memory_snapshot(devhal.cpu()), TypeError, "give a device as device="),
        (lambda: devhal.memory_snapshot(device="gpu:99"), ValueError, "not (available|exist)"),
    ],
)
def test_bad_arguments_are_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()
