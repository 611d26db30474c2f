"""The dumps that failed work leaves, and `devhal dump`."""

import ctypes
import json
import os
import re
import signal
import stat
from pathlib import Path

import numpy as np
import pytest

import devhal
from devhal import Stream, Tensor
from devhal.cli import main
from support import DTYPES, HOST, Gate, fail, run_python

FAIL_ONCE = """
stream = devhal.Stream()
stream.launch(lambda *views: 1 / 0, reads=[devhal.ones(n, device="cpu") for n in (2, 100_000)])
try:
    stream.synchronize()
except devhal.DeviceError as error:
    assert isinstance(error.__cause__, ZeroDivisionError)
    print(str(error).splitlines()[-1])
"""


@pytest.fixture
def root(tmp_path):
    devhal.configure(dump={"dump_path": tmp_path / "dumps"})
    yield tmp_path / "dumps"
    devhal.configure(dump={"dump_scene": None, "dump_path": os.environ["DEVHAL_DUMP_PATH"]})


@pytest.fixture
def show(capsys):
    """Runs `devhal dump`, and gives its status and what it printed."""
    handler = signal.getsignal(signal.SIGINT)
    yield lambda folder: (main(["dump", str(folder)]), "".join(capsys.readouterr()))
    signal.signal(signal.SIGINT, handler)


def test_an_operand_that_was_freed_before_the_failure_is_saved_as_it_was(root):
    # A C function holds no reference, so the pool can merge its operand with the neighbours.
    failing = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: 1)
    rows = 1 << 17
    with devhal.cpu(9), Stream() as stream:
        before, operand = (Tensor(np.full(rows, value, np.float32)) for value in (1, 2))
        with Gate(stream):
            stream.launch(failing, reads=[operand])
            before + before
            del before, operand
            later = [devhal.empty(rows * 3 // 2) for _ in range(8)]
        with pytest.raises(devhal.DeviceError) as caught:
            stream.synchronize()
    del later
    saved = np.load(Path(str(caught.value).rpartition("dump: ")[2], "input0.npy"))
    assert np.array_equal(saved, np.full(rows, 2))


def message_of(function=fail, **operands):
    stream = Stream(name="loader")
    stream.launch(function, **operands)
    with pytest.raises(devhal.DeviceError) as caught:
        stream.synchronize()
    return str(caught.value)


def dump_of(function=fail, **operands):
    folder = Path(re.search(r"\ndump: (.*)$", message_of(function, **operands)).group(1))
    return folder, json.loads((folder / "dump.json").read_text())


def test_a_dump_holds_the_op_its_stream_its_error_and_its_operands(root, show):
    def spoil(x, out):
        out[:] = [np.nan, 7, np.inf]
        raise OSError('a "quoted"\n\x1b[31m line, é')

    x, out = Tensor(np.arange(12).reshape(4, 3), device=HOST), devhal.zeros(3, device=HOST)
    folder, manifest = dump_of(spoil, reads=[x[1:3]], writes=[out])
    assert folder.parent == root
    assert (manifest["version"], manifest["op"], manifest["pid"]) == (1, "launch", os.getpid())
    assert "'loader'" in manifest["stream"]
    assert 'a "quoted"\n\x1b[31m line, é' in manifest["error"]
    described = [(o["role"], o["shape"], o["dtype"], o["file"]) for o in manifest["operands"]]
    assert described == [
        ("input", [2, 3], "int64", "input0.npy"),
        ("output", [3], "float32", "output0.npy"),
    ]
    assert np.load(folder / "input0.npy").tolist() == [[3, 4, 5], [6, 7, 8]]
    modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (stat.S_IMODE(folder.stat().st_mode), modes) == (0o700, {0o600})

    status, printed = show(folder)
    assert status == 0
    for words in ("op      launch", "int64 (2, 3)", "[6 7 8]", "7.0 to 7.0; 1 NaN, 1 infinite"):
        assert words in printed
    assert "\x1b" not in printed
    assert show(root)[1].startswith(f"{folder}  launch failed on stream")


def test_every_dtype_and_rank_is_saved_as_asnumpy_gives_it(root):
    tensors = [Tensor(np.arange(6).reshape(2, 3) * 1.5, dtype, device=HOST) for dtype in DTYPES]
    tensors += [Tensor(2.5, device=HOST), devhal.ones((1,) * 30, device=HOST)]
    folder, _ = dump_of(reads=[devhal.empty(0, device=HOST), *tensors])
    for i, tensor in enumerate(tensors):
        saved = np.load(folder / f"input{i}.npy")
        np.testing.assert_array_equal(saved, tensor.asnumpy(), strict=True)


def test_an_operand_beyond_the_size_limit_is_described_but_not_saved(root, show):
    large, small = devhal.empty(20 << 20, devhal.uint8, device=HOST), devhal.ones(2, device=HOST)
    folder, manifest = dump_of(reads=[large, large, small])
    assert ["file" in operand for operand in manifest["operands"]] == [True, False, True]
    assert "not saved: a dump holds 32" in show(folder)[1]


def test_thousands_of_failures_leave_few_dumps_and_the_oldest_go(root):
    old = [root / f"dump-20200101-0000{i:02}.000000-abcdef" for i in range(25)]
    for folder in [*old, root / "dump-of-my-own"]:
        folder.mkdir(parents=True)
        (folder / "dump.json").touch()
    (old[0] / "notes.txt").touch()
    stream = Stream()
    for _ in range(2000):
        stream.launch(fail)
    with pytest.raises(devhal.DeviceError, match="1992 more failures"):
        stream.synchronize()
    kept = sorted(path.parent for path in root.glob("dump-2*/dump.json"))
    fresh = [folder for folder in kept if folder not in old]
    assert 10 <= len(fresh) <= 16  # One more is allowed every ten seconds.
    assert kept == old[len(fresh) + 5 :] + fresh
    assert (old[0] / "notes.txt").exists()
    assert (root / "dump-of-my-own/dump.json").exists()
    assert "no dump: there have been many failures" in message_of() + message_of()


def test_links_and_the_dumps_of_other_users_are_neither_counted_nor_removed(root):
    old = [root / f"dump-20200101-0000{i:02}.000000-abcdef" for i in range(30)]
    for folder in old:
        folder.mkdir(parents=True)
        (folder / "dump.json").touch()
    for i, folder in enumerate(old[:10]):
        if i % 2 and os.geteuid() == 0:  # Only root can give a folder away.
            os.chown(folder, 1, -1)
        else:
            folder.symlink_to(folder.rename(root.parent / folder.name))
    fresh, _ = dump_of()
    kept = sorted(path for path in root.iterdir() if (path / "dump.json").exists())
    assert kept == [*old[:10], *old[11:], fresh]


def test_disabled_dumps_write_nothing_and_can_be_enabled_again(root):
    devhal.configure(dump={"dump_scene": "lite_exception:disable"})
    assert "dump" not in message_of()
    assert not root.exists()
    devhal.configure(dump={"dump_scene": "lite_exception"})
    assert dump_of()[0].parent == root


def test_dumps_go_to_the_cache_folder_and_never_to_the_working_directory(tmp_path):
    (work := tmp_path / "work").mkdir()

    def run(code="", **variables):
        variables = {"DEVHAL_DUMP_PATH": "", "XDG_CACHE_HOME": "", "HOME": "", **variables}
        return run_python(f"import os; os.chdir({str(work)!r})\n{code}\n{FAIL_ONCE}", **variables)

    assert run(XDG_CACHE_HOME=str(tmp_path)).startswith(f"dump: {tmp_path}/devhal/dumps/dump-")
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": "relative"}
    assert run(**home).startswith(f"dump: {tmp_path}/.cache/devhal/dumps/dump-")
    assert "ZeroDivisionError" in run()
    moved = run("devhal.configure(dump={'dump_path': '../mine'}); os.chdir('/')")
    assert moved.startswith(f"dump: {tmp_path}/mine/dump-")
    (tmp_path / "a/b").mkdir(parents=True)
    code = "devhal.ones(1); os.chdir('../a/b'); devhal.ones(1, device='cpu:1')"
    assert run(code, DEVHAL_DUMP_PATH="../set").startswith(f"dump: {work}/../set/dump-")
    assert list(work.iterdir()) == []


def test_a_disk_that_takes_no_more_never_hides_the_error(tmp_path):
    def run(limit):
        code = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
        variables = {"DEVHAL_DUMP_PATH": str(tmp_path), "DEVHAL_DEVICE": "cpu"}
        return run_python(code + FAIL_ONCE, **variables)

    assert re.fullmatch(r"no dump: .*dump\.json: File too large", run(200))
    assert list(tmp_path.iterdir()) == []
    folder = Path(run(4096).removeprefix("dump: "))
    assert sorted(path.name for path in folder.iterdir()) == ["dump.json", "input0.npy"]
    printed = run_python(
        FAIL_ONCE, DEVHAL_DUMP_PATH=f"{folder}/dump.json/below", DEVHAL_DEVICE="cpu"
    )
    assert printed == f"no dump: {folder}/dump.json: Not a directory"


def test_the_command_names_what_is_wrong_with_a_folder(root, show, tmp_path):
    folder, manifest = dump_of(reads=[devhal.ones(2, device=HOST)])
    sound = (folder / "input0.npy").read_bytes()
    for contents in (sound[:4], sound.replace(b"}", b"("), sound.replace(b"<f4", b"|S4")):
        (folder / "input0.npy").write_bytes(contents)
        assert "input0.npy cannot be read" in show(folder)[1]
    for text, words in [
        ("{", "is damaged"),
        (json.dumps({**manifest, "pid": float("nan")}), "is damaged: NaN is not a finite number"),
        ("[]", "is not a dump of devhal"),
        (json.dumps({**manifest, "version": 2}), "has version 2, and this devhal reads version 1"),
        (json.dumps({**manifest, "operands": [3]}), "is damaged"),
    ]:
        (folder / "dump.json").write_text(text)
        status, printed = show(folder)
        assert (status, words in printed) == (1, True)
    assert "holds no dump" in show(tmp_path)[1]
    assert "No such file" in show(tmp_path / "absent")[1]
