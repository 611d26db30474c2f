"""What only the stand-in can show: the calls that AscendCL gets, and how its failures are met."""

import json
import os
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor, ops
from standin import Standin
from support import ROOT, assert_holds, finish, run_python, start_python

standin = Standin("libascendcl.so")
CANN_FOLDER = f"ascend-{os.geteuid()}"
ONLY_AS_ROOT = ["owner"] if os.geteuid() == 0 else []
PRELUDE = f"""
import ctypes, json, os, sys, pytest
sys.path.append({str(ROOT / "tests/standins/common")!r})
from standin import Standin
standin = Standin("libascendcl.so")
acl = standin.library
acl.standin_acl_config.restype = acl.standin_acl_config_path.restype = ctypes.c_char_p
aclinit_config = devhal.device_context.ascend.op_debug.aclinit_config
"""


def run(code, **variables):
    return run_python(PRELUDE + textwrap.dedent(code), **variables)


def given_to_aclinit(code, **variables):
    report = "\ndevhal.ones(1)\nprint(acl.standin_acl_config().decode())"
    return json.loads(run(textwrap.dedent(code) + report, **variables))


def test_mindspores_example_reaches_aclinit_in_a_file_that_is_then_removed(tmp_path):
    config = given_to_aclinit(
        """
        import devhal as ms
        ms.set_device("Ascend", 0)
        assert (ms.device_count(), ms.get_device_name(1)) == (2, "Ascend910B3")
        assert ms.get_device_properties(0).total_memory == 0
        ms.device_context.ascend.op_debug.aclinit_config(
            {"max_opqueue_num": "20000", "err_msg_mode": "1",
             "dump": {"dump_scene": "lite_exception"}})
        assert "aclInit" not in standin.calls()
        assert ms.get_device_properties(0).total_memory == 0 < ms.memory_info()[1]
        assert acl.standin_acl_config_path().decode().startswith(os.environ["TMPDIR"])
        """,
        TMPDIR=str(tmp_path),
    )
    folder = f"{os.environ['DEVHAL_DUMP_PATH']}/{CANN_FOLDER}"
    dump = {"dump_scene": "lite_exception", "dump_path": folder}
    assert config == {"max_opqueue_num": "20000", "err_msg_mode": "1", "dump": dump}
    assert list(tmp_path.iterdir()) == []


def test_calls_accumulate_over_the_defaults_and_the_variables(tmp_path):
    assert set(given_to_aclinit("")) == {"err_msg_mode", "dump"}
    folder = tmp_path / 'a "b" \\ é'
    config = given_to_aclinit(
        f"""
        aclinit_config({{"err_msg_mode": 0, "dump": {{"dump_scene": "lite_exception:disable"}}}})
        aclinit_config({{"dump": {{"dump_scene": "lite_exception", "dump_path": {str(folder)!r}}}}})
        """,
        DEVHAL_MAX_OPQUEUE_NUM="9",
    )
    dump = {"dump_scene": "lite_exception", "dump_path": str(folder / CANN_FOLDER)}
    assert config == {"max_opqueue_num": "9", "err_msg_mode": "0", "dump": dump}


def test_acl_gets_no_dump_key_if_dumps_are_off():
    assert given_to_aclinit("", DEVHAL_DUMP="lite_exception:disable") == {"err_msg_mode": "1"}


@pytest.mark.parametrize("fault", ["file", "link", "mode", "length", *ONLY_AS_ROOT])
def test_a_dump_folder_that_is_not_private_or_usable_is_dropped_with_a_warning(tmp_path, fault):
    root = tmp_path.joinpath(*["long" * 50] * 3) if fault == "length" else tmp_path
    folder = root / CANN_FOLDER
    if fault == "file":
        folder.touch()
    elif fault == "link":
        (root / "elsewhere").mkdir(0o700)
        folder.symlink_to("elsewhere")
    elif fault == "mode":
        folder.mkdir()
        folder.chmod(0o750)
    elif fault == "owner":
        folder.mkdir(0o700)
        os.chown(folder, 1, -1)
    code = "devhal.ones(1); print(acl.standin_acl_config().decode())"
    result = finish(start_python(PRELUDE + code, DEVHAL_DUMP_PATH=str(root)))
    assert json.loads(result.stdout) == {"err_msg_mode": "1"}
    assert f"CANN was not asked for exception dumps ({folder}" in result.stderr


def test_a_call_after_aclinit_is_refused_but_configure_is_not():
    devhal.ones(1)
    with pytest.raises(devhal.DeviceError, match="too late: .*Ascend.*configure"):
        devhal.device_context.ascend.op_debug.aclinit_config({"max_opqueue_num": 5})
    assert devhal.op_cache_info().capacity == 20_000
    devhal.configure(max_opqueue_num=20_000)


def test_a_failed_aclinit_leaves_the_settings_open():
    config = given_to_aclinit(
        """
        standin.inject("aclInit", 500000)
        with pytest.raises(devhal.DeviceError, match="aclInit gave ACL error 500000"):
            devhal.ones(1)
        aclinit_config({"max_opqueue_num": 3})
        """
    )
    assert config["max_opqueue_num"] == "3"


@pytest.mark.parametrize("config", [{}, {"max_opqueue_num": 3}, {"dump": {"dump_path": "mine"}}])
def test_it_lives_beside_a_library_that_called_aclinit_and_warns_of_unread_settings(
    config, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    code = f"acl.aclInit(None); aclinit_config({config}); print(devhal.ones(2) + 1)"
    result = finish(start_python(PRELUDE + code, DEVHAL_DUMP_PATH="", XDG_CACHE_HOME=str(tmp_path)))
    assert (result.returncode, result.stdout) == (0, "[2. 2.]\n")
    assert ("another library has already called aclInit" in result.stderr) is bool(config)


def test_cann_is_found_by_its_variable_or_its_absence_is_explained(tmp_path):
    (tmp_path / "lib64").symlink_to(os.environ["LD_LIBRARY_PATH"].split(":")[0])
    code = "print(devhal.ones(2) * 3)"
    assert run_python(code, LD_LIBRARY_PATH="", ASCEND_HOME_PATH=str(tmp_path)) == "[3. 3.]"
    result = finish(start_python(code, STANDIN_DEVICES="0"))
    assert "Ascend is not available: CANN sees no device; check npu-smi" in result.stderr


def test_workspaces_come_from_the_pool_and_are_planned_once():
    a = devhal.ones((37, 41))
    assert_holds(a @ a.reshape(41, 37), np.full((37, 37), 41))
    devhal.reset_peak_memory_stats()
    held, before = devhal.memory_allocated(), devhal.op_cache_info()
    standin.reset_calls()
    product = a @ a.reshape(41, 37)
    assert devhal.max_memory_allocated() - devhal.memory_allocated() == 4096
    assert devhal.memory_allocated() - held == 5632
    assert devhal.op_cache_info().hits == before.hits + 1
    assert_holds(product, np.full((37, 37), 41))
    calls = standin.calls()
    assert (calls["aclnnMatmulGetWorkspaceSize"], calls["aclnnMatmul"]) == (1, 1)
    assert "aclrtMalloc" not in calls


def test_a_workspace_is_not_reused_while_its_kernel_waits():
    x, slow = Tensor(np.arange(100, dtype="f")), Stream()
    with standin.gate(slow.native_handle):
        with slow:
            late = [x * float(i) for i in range(20)]
        others = [devhal.full(100, 9.0) for _ in range(40)]
    for i, result in enumerate(late):
        assert_holds(result, np.arange(100) * i)
    for other in others:
        assert_holds(other, [9] * 100)


def test_slices_at_any_offset_have_their_own_plans():
    x = Tensor(np.arange(200, dtype="f"))
    for start in (0, 1, 16, 17, 64):
        assert_holds(-x[start : start + 50], -np.arange(start, start + 50))


def test_a_copy_that_must_block_does_not_block_its_caller():
    stream, source = Stream(), Tensor(np.arange(9, dtype="f"), device="cpu_pinned")
    target = devhal.zeros(8)
    with standin.gate(stream.native_handle), stream:
        target.copy_(source[1:])
        assert not stream.query()
    assert_holds(target, range(1, 9))


def test_two_devices_are_ordered_through_the_host():
    with devhal.ascend(1):
        stream = Stream()
        with standin.gate(stream.native_handle), stream:
            moved = (devhal.ones(100) * 5).to("ascend:0") + 1
    assert_holds(moved, [6] * 100)


def test_the_pool_remaps_pages_or_falls_back_on_segments():
    code = """
        devhal.memory_info()  # Opening the device tries out its virtual memory.
        standin.reset_calls()
        held = [devhal.empty(8 << 20, devhal.uint8) for _ in range(8)]
        del held[::2]
        large = devhal.empty(24 << 20, devhal.uint8)
        calls = standin.calls()
        print(*(name in calls for name in ("aclrtUnmapMem", "aclrtMalloc")))
        print(devhal.memory_reserved() >> 20, int(large[-3:].copy_(7)[0]))
        """
    remapped, segments = run(code).split(), run(code, STANDIN_VIRTUAL_MEMORY="0").split()
    assert remapped[:2] + segments[:2] == ["True", "False", "False", "True"]
    assert int(remapped[2]) < 88 <= int(segments[2])
    assert remapped[3] == segments[3] == "7"


def test_a_kernel_that_cannot_be_queued_leaves_a_dump_of_device_memory(tmp_path):
    printed = run(
        """
        a = devhal.Tensor(np.arange(6, dtype="f").reshape(3, 2))
        b = devhal.ones((3, 4))
        standin.inject("aclnnMatmul", 361001)
        with pytest.raises(devhal.DeviceError) as caught:
            devhal.ops.matmul(a, b, transpose_a=True)
        print(caught.value)
        assert int(devhal.ops.sum(a)) == 15
        """,
        DEVHAL_DUMP_PATH=str(tmp_path),
    )
    assert "matmul failed on stream 0 of ascend:0: aclnnMatmul gave ACL error 361001" in printed
    assert "CANN's recent messages: EZ9999: aclnnMatmul failed" in printed
    folder = Path(printed.rpartition("dump: ")[2])
    operands = json.loads((folder / "dump.json").read_text())["operands"]
    assert [operand["shape"] for operand in operands] == [[3, 2], [3, 4], [2, 4]]
    assert np.load(folder / "input0.npy").tolist() == [[0, 1], [2, 3], [4, 5]]


def test_a_fault_that_turns_up_while_a_dump_is_written_fails_the_device(tmp_path):
    run(
        """
        x = devhal.ones(4)
        devhal.synchronize()
        standin.inject("aclnnExp", 361001)
        standin.inject("aclrtMemcpy", 507015)
        with pytest.raises(devhal.DeviceError, match="ascend:0 has failed: aclrtMemcpy .* 507015"):
            devhal.ops.exp(x)
        """,
        DEVHAL_DUMP_PATH=str(tmp_path),
    )


@pytest.mark.parametrize("pool", ["remap", "segment"])
def test_a_failed_devices_memory_is_not_given_back_since_other_streams_may_run_on(pool):
    run(
        """
        x = devhal.ones(4)
        devhal.synchronize()
        standin.inject("kernel", 507015)
        with pytest.raises(devhal.DeviceError, match="has failed"):
            devhal.ops.exp(x).asnumpy()
        standin.reset_calls()
        del x
        devhal.empty_cache()
        assert not [name for name in standin.calls() if "Free" in name or "Unmap" in name]
        """,
        DEVHAL_POOL=pool,
    )


def test_a_fault_fails_its_device_alone_and_leaves_a_dump(tmp_path):
    printed = run(
        """
        x = devhal.ones(4)
        devhal.synchronize()
        standin.inject("kernel", 507015)
        with standin.gate(devhal.current_stream().native_handle):
            y = devhal.ops.exp(x)
        with pytest.raises(devhal.DeviceError) as caught:
            y.asnumpy()
        print(caught.value)
        with pytest.raises(devhal.DeviceError, match="has failed"):
            devhal.ones(1)
        assert int(devhal.ones(1, device="ascend:1") + 1) == 2
        """,
        DEVHAL_DUMP_PATH=str(tmp_path),
    )
    assert re.match(
        r"ascend:0 has failed: \w+ gave ACL error 507015.*in flight.*exp", printed, re.S
    )
    manifest = json.loads((Path(printed.rpartition("dump: ")[2]) / "dump.json").read_text())
    assert (manifest["op"], manifest["stream"], manifest["operands"]) == (None, "ascend:0", [])


def test_a_forked_child_is_refused_without_a_call_to_acl():
    printed = run(
        """
        x = devhal.ones(2)
        devhal.synchronize()
        if os.fork() == 0:
            with pytest.raises(devhal.DeviceError, match="forked"):
                devhal.ones(2, device="ascend:1")
            os._exit(len(standin.claim_misuse()))
        print(os.wait()[1], x + 1)
        """,
        PYTHONWARNINGS="ignore",
    )
    assert printed == "0 [2. 2.]"


def test_a_child_forked_after_a_failed_aclinit_does_not_call_it_again():
    printed = run(
        """
        standin.inject("aclInit", 500000)
        with pytest.raises(devhal.DeviceError, match="aclInit gave ACL error 500000"):
            devhal.ones(1)
        if os.fork() == 0:
            with pytest.raises(devhal.DeviceError, match="forked"):
                devhal.ones(1)
            os._exit(standin.calls()["aclInit"] - 1)
        print(os.wait()[1], devhal.ones(2))
        """,
        PYTHONWARNINGS="ignore",
    )
    assert printed == "0 [1. 1.]"


def test_a_refused_dtype_queues_nothing_and_keeps_no_memory(allocated):
    x = devhal.ones((2, 2), devhal.float64)
    standin.reset_calls()
    with pytest.raises(devhal.DeviceError, match="matmul of float64 cannot run on Ascend910B3"):
        ops.matmul(x, x)
    assert not any(name.startswith("aclnn") for name in standin.calls())
    assert allocated() == 512


def test_sharing_device_memory_is_refused_with_the_way_around():
    with pytest.raises(ValueError, match="cannot be shared.*copy it to cpu_shared"):
        devhal.ones(2).share_memory()


def test_a_buffer_is_kept_for_its_borrowed_streams_work_and_outlives_the_stream():
    run("""
        import re
        ASCEND = 7
        api = ctypes.CDLL(re.search("/.*/libdevhal[.]so", open("/proc/self/maps").read()).group())
        native, stream, buffer, late = (ctypes.c_void_p() for _ in range(4))
        devhal.ones(1).asnumpy()
        assert acl.aclrtCreateStreamWithConfig(ctypes.byref(native), 0, 0) == 0
        assert api.devhal_stream_from_native(ASCEND, 0, native, ctypes.byref(stream)) == 0
        for each in (buffer, late):
            api.devhal_buffer_create(stream, ASCEND, 0, ctypes.c_size_t(512), ctypes.byref(each))
        api.devhal_stream_free(stream)
        with standin.gate(native.value):
            api.devhal_buffer_free(buffer)
            with pytest.raises(TimeoutError):
                devhal.synchronize(timeout=0.02)
            assert devhal.memory_stats()["total_eager_free_memory"] > 0
        devhal.synchronize()
        assert acl.aclrtDestroyStream(native) == 0
        api.devhal_buffer_free(late)
        devhal.synchronize()
        assert devhal.memory_stats()["total_eager_free_memory"] == 0
    """)


def test_large_requests_take_a_few_calls_whether_they_fit_or_not():
    run("""
        devhal.ones(1).asnumpy()
        standin.reset_calls()
        kept = devhal.empty(2 << 30, devhal.uint8)
        with pytest.raises(devhal.OutOfMemoryError):
            devhal.empty(7 << 30, devhal.uint8)
        assert sum(standin.calls().values()) <= 30, standin.calls()
    """)
