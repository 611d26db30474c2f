"""The `devhal` command, apart from CSV files and the running of programs."""

import copy
import functools
import gc
import gzip
import json
import operator
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import devhal
from devhal.cli import main
from devhal.cli._snapshot_file import parse_snapshot
from devhal.cli.viewer import make_page
from support import PATIENCE, fail

pytestmark = pytest.mark.host

MIB = 1 << 20
DEVHAL = [sys.executable, "-m", "devhal"]
PROGRAM = """\
import devhal, numpy as np, sys
array = np.ones(1 << 20, np.uint8)
blocks = [devhal.empty(10 << 20, dtype=devhal.uint8) for _ in range(6)]
del blocks[::2]
large = np.empty(int(sys.argv[1]) << 20, np.uint8)
"""


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*DEVHAL, *arguments], text=True, timeout=PATIENCE, **pipes)


@pytest.fixture
def command(capsys):
    """Runs the command in this process, and gives its status, its output and its errors."""
    handler = signal.getsignal(signal.SIGINT)
    yield lambda *arguments: (main([str(each) for each in arguments]), *capsys.readouterr())
    signal.signal(signal.SIGINT, handler)
    gc.collect()  # A caught error keeps its test's blocks.


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "program.py").write_text(PROGRAM)
    return folder


@pytest.fixture(scope="module")
def snapshot(folder):
    result = start("run", "--snapshot", "my run.json", "program.py", "30", cwd=folder)
    assert result.returncode == 0
    assert result.stderr.endswith(f"devhal view '{folder}/my run.json'\n")
    return folder / "my run.json"


@pytest.fixture
def pooled(snapshot):
    """The snapshot's document, with the blocks of 10 MiB in a pool."""
    document = json.loads(snapshot.read_text())
    document["pools"] = [None, "kv\x1b[2J\ncache"]
    (device,) = document["devices"]
    events = device["history"]["events"]
    events["pool"] = [
        int(op in ("alloc", "free") and size == 10 * MIB)
        for op, size in zip(events["op"], events["bytes"], strict=True)
    ]
    for block in device["blocks"]:
        block["pool"] = int(block["bytes"] == 10 * MIB)
    return document


def test_view_names_the_pools_that_hold_most_at_the_peak(command, pooled, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(pooled))
    (device,) = json.loads(command("view", tmp_path / "a.json", "--json")[1])["devices"]
    assert device["peak_pools"] == [
        {"pool": pooled["pools"][1], "bytes": 60 * MIB, "blocks": 6},
        {"pool": None, "bytes": MIB, "blocks": 1},
    ]
    assert "60.00 MiB  6 x  pool 'kv\\x1b[2J\\ncache'\n" in command("view", tmp_path / "a.json")[1]


@pytest.mark.parametrize(
    ("path", "wrong", "complaint"),
    [
        ("pools", None, "'pools' is None, not of the type list"),
        ("pools", [], "'pools' is not null followed by names"),
        ("pools", ["a", "b"], "'pools' is not null followed by names"),
        ("pools", [None, 1], "'pools' is not null followed by names"),
        ("pools", [None], "a value of 'pool' is out of range"),
        ("devices 0 blocks 0 pool", 2, "a value of 'pool' is out of range"),
        ("devices 0 blocks 0 pool", "a", "'pool' is 'a', not of the type int"),
        ("devices 0 history events pool", [], "the events' lists differ in length"),
        ("devices 0 history events pool 0", 2**63, "a value of 'pool' is out of range"),
    ],
)
def test_a_damaged_pool_gets_one_line(command, pooled, tmp_path, path, wrong, complaint):
    *parents, key = (int(part) if part.isdigit() else part for part in path.split())
    functools.reduce(operator.getitem, parents, pooled)[key] = wrong
    (tmp_path / "bad.json").write_text(json.dumps(pooled))
    status, out, err = command("view", tmp_path / "bad.json")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert f"bad.json is damaged: {complaint}" in err


def test_view_names_the_lines_that_hold_most_at_the_peak(command, snapshot):
    status, out, _ = command("view", snapshot, "--json")
    report = json.loads(out)
    (device,) = report["devices"]
    assert (status, report["page"]) == (0, str(snapshot.with_suffix(".html")))
    shares = [(s["site"]["line"], s["bytes"], s["blocks"]) for s in device["peak_sites"]]
    assert shares == [(3, 60 * MIB, 6), (2, MIB, 1)]
    assert "60.00 MiB  6 x  " in command("view", snapshot)[1]


def test_view_opens_the_page_or_says_that_it_cannot(command, snapshot, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert "no browser was found" in command("view", snapshot, "--open")[2]
    assert opened == [snapshot.with_suffix(".html").as_uri()]


def test_view_overwrites_no_file_but_its_own_pages(command, snapshot, tmp_path):
    source = tmp_path / "notes.json"
    source.write_bytes(snapshot.read_bytes())
    (tmp_path / "notes.html").write_text("mine")
    assert "is no page of devhal view" in command("view", source)[2]
    assert "is the snapshot itself" in command("view", source, "-o", source)[2]
    assert "cannot write" in command("view", source, "-o", tmp_path / "absent" / "a.html")[2]
    assert (tmp_path / "notes.html").read_text() == "mine"
    assert source.read_bytes() == snapshot.read_bytes()


def test_replay_compares_the_pools_on_a_snapshot(command, snapshot):
    status, out, _ = command("replay", snapshot, "--pool", "all", "--simulate", "--json")
    report = json.loads(out)
    assert (status, report["events"], report["peak_live"]) == (0, 11, 61 * MIB)
    reserved = {pool["pool"]: pool["peak_reserved"] for pool in report["pools"]}
    recorded = json.loads(snapshot.read_text())["devices"][0]["stats"]["peak_reserved"]
    assert (reserved["remap"], reserved["naive"], len(reserved)) == (recorded, 91 * MIB, 5)
    assert "naive       91.0 MiB  1.492" in command("replay", snapshot, "--pool", "remap,naive")[1]


def test_a_program_that_runs_out_leaves_that_moment_and_replay_tries_its_request(command, folder):
    arguments = ("--snapshot", "oom.json", "--memory-limit", "70MiB", "program.py", "50")
    result = start("run", *arguments, cwd=folder)
    assert (result.returncode, "MemoryError" in result.stderr) == (1, True)
    assert "cpu:0 is out of memory: asked for 50.00 MiB" in command("view", folder / "oom.json")[1]
    replay = ("replay", folder / "oom.json", "--simulate", "--pool", "remap,round")
    assert command(*replay)[0] == 0
    assert command(*replay, "--memory-limit", "70MiB")[0] == 1
    status, out, _ = command(*replay, "--memory-limit", "90MiB")
    assert (status, "round  out of memory" in out, "81.0 MiB" in out) == (0, True, True)


@pytest.mark.parametrize(
    "ending",
    [
        "with multiprocessing.get_context('fork').Pool(1) as pool: pool.apply(grow)",
        "try: grow()\nexcept MemoryError as error: raise RuntimeError('no room') from error",
    ],
)
def test_run_keeps_the_snapshot_that_the_last_error_names(command, tmp_path, ending):
    grow = "import devhal, multiprocessing\ndef grow(): devhal.empty(1 << 20)\n"
    (tmp_path / "a.py").write_text(grow + ending)
    start("run", "--snapshot", "a.json", "--memory-limit", "2MiB", "a.py", cwd=tmp_path)
    assert "asked for 4.00 MiB" in command("view", tmp_path / "a.json")[1]
    replay = ("replay", tmp_path / "a.json", "--memory-limit", "8MiB")
    assert "peak live      4.0 MiB" in command(*replay)[1]


def test_view_tells_of_requests_that_the_program_survived(command, tmp_path):
    program = "import devhal\nfor n in 3, 2:\n try: devhal.empty(n << 44)\n except MemoryError: 0"
    (tmp_path / "a.py").write_text(program)
    start("run", "--snapshot", "a.json", "a.py", cwd=tmp_path)
    assert "Requests refused for lack of memory: 2." in command("view", tmp_path / "a.json")[1]


def test_run_leaves_a_program_its_modules_that_other_subcommands_would_hide(tmp_path):
    for name in ("statistics", "webbrowser"):
        (tmp_path / f"{name}.py").write_text("print('mine')")
    (tmp_path / "a.py").write_text("import statistics, webbrowser")
    assert start("run", tmp_path / "a.py").stdout == "mine\nmine\n"


def test_run_replaces_the_last_pid_alone_as_the_library_does(tmp_path):
    (tmp_path / "{pid}").mkdir()
    (tmp_path / "a.py").write_text("import os; print(os.getpid(), end='')")
    result = start("run", "--snapshot", "{pid}/a-{pid}.json", "a.py", cwd=tmp_path)
    assert os.listdir(tmp_path / "{pid}") == [f"a-{result.stdout}.json"]


@pytest.mark.parametrize("path", ["absent/a.json", ".", "program.py/a.json"])
def test_run_refuses_a_snapshot_that_it_could_not_write_before_the_program_runs(folder, path):
    result = start("run", "--snapshot", path, "program.py", cwd=folder)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write the snapshot" in result.stderr


def test_replay_says_what_a_snapshot_lacks(command, snapshot, tmp_path):
    assert "has no device gpu:0: it has cpu:0" in command("replay", snapshot, "--device", "gpu")[2]
    kept = devhal.empty(1)
    devhal.memory_snapshot(tmp_path / "off.json", device=kept.device)
    assert "record them with DEVHAL_MEMORY_HISTORY=1" in command("replay", tmp_path / "off.json")[2]
    assert "Not recorded" in command("view", tmp_path / "off.json")[1]


@pytest.mark.parametrize(
    ("free", "options"), [(50, []), (50, ["--memory-limit", "1GiB"]), (70, ["--pool", "naive"])]
)
def test_replay_will_not_fill_more_memory_than_the_host_has(
    command, snapshot, monkeypatch, free, options
):
    monkeypatch.setattr(devhal, "memory_info", lambda device: (free * MIB, 1 << 40))
    assert "use --simulate" in command("replay", snapshot, *options)[2]
    assert command("replay", snapshot, "--simulate", *options)[0] == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_a_snapshot_is_read_after_an_editor_has_saved_it(command, snapshot, tmp_path, encoding):
    text = json.dumps(
        {"note": "é", **json.loads(snapshot.read_text())}, indent=2, ensure_ascii=False
    )
    (tmp_path / "a.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "61.0 MiB" in command("replay", "--simulate", tmp_path / "a.json")[1]


@pytest.mark.parametrize("name", ["view", "replay"])
@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda data: data[: len(data) // 2], "is damaged or cut short"),
        (lambda data: data.replace(b'"version": 1', b'"version": 2'), "has version 2.*upgrade"),
        (lambda data: data.replace(b'"free"', b'"alloc"', 1), "or allocates one that is"),
        (lambda data: data.replace(b'"free"', b'"\\u001b"', 1), "an event's op is not one of"),
        (lambda data: b'{"traceEvents": []}', "not a snapshot of devhal: it is a timeline"),
        (gzip.compress, "is compressed"),
    ],
)
def test_a_bad_file_gets_one_line(command, snapshot, tmp_path, name, change, complaint):
    (tmp_path / "bad.json").write_bytes(change(snapshot.read_bytes()))
    status, out, err = command(name, tmp_path / "bad.json")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert all(words in err for words in complaint.split(".*"))


def places(value, path=()):
    """The path of each value, taking the first and the last of a list."""
    if isinstance(value, dict):
        keys = list(value)
    else:
        keys = {0, len(value) - 1} if isinstance(value, list) and value else ()
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def test_no_wrong_value_anywhere_in_a_snapshot_gives_a_traceback(pooled):
    sound, refused = pooled, 0
    for *parents, key in places(sound):
        for wrong in (None, -1, 2**63, 2**64, 0.5, "x", [], {}, ...):
            holder = document = copy.deepcopy(sound)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            if wrong is ...:
                del holder[key]
            try:
                make_page(parse_snapshot(json.dumps(document).encode(), "a.json"), "a")
            except ValueError as error:
                refused += 1
                assert str(error).startswith("a.json "), (parents, key, wrong)  # noqa: PT017
    assert refused > 500


def test_info_lists_the_cpu_and_explains_each_missing_driver(command):
    status, out, _ = command("info", "--json")
    targets = {target["target"]: target for target in json.loads(out)["targets"]}
    assert status == 0
    assert targets["CPU"]["devices"][0]["memory"] == devhal.memory_info(device="cpu")[1]
    text = command("info")[1]
    for name, target in targets.items():
        assert target["available"] == devhal.is_available(name) == bool(target["devices"])
        assert (f"{name}: not available" in text) != target["available"]
    assert targets["Ascend"]["available"] or "libascendcl.so" in targets["Ascend"]["reason"]
    assert targets["Ascend"]["available"] or "to get it: install its toolkit" in text


def test_info_names_the_processor(command):
    model = re.search(r"^model name\s*: (.*\S)", Path("/proc/cpuinfo").read_text(), re.M)
    assert f"cpu:0  {model[1] if model else 'CPU'}, " in command("info", "cpu")[1]


def test_info_names_a_variable_that_would_stop_every_program():
    result = start("info", "cpu", env={**os.environ, "DEVHAL_POOL": "best"})
    assert (result.returncode, "cpu:0" in result.stdout) == (1, True)
    assert "DEVHAL_POOL is wrong" in result.stderr


def test_a_name_in_a_usage_error_stays_text(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        command("view", "a.json", "\x1b[2J.json")
    assert "arguments: \\x1b[2J.json" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["info", "bench"])
def test_a_missing_device_has_its_own_status(command, name):
    assert command(name, "gpu:99")[0] == 3
    assert command(name, "abacus")[0] == 1


def on_a_terminal(*arguments):
    """The command's result, and what it drew on standard error."""
    ours, theirs = pty.openpty()
    result = start(*arguments, stderr=theirs)
    os.close(theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    return result, shown


def test_replay_shows_how_far_it_is_on_a_terminal_only(command, snapshot):
    assert "% replaying through remap" in on_a_terminal("replay", snapshot)[1]
    assert command("replay", snapshot)[2] == ""


def test_bench_shows_progress_on_a_terminal_and_keeps_it_out_of_its_output():
    result, shown = on_a_terminal("bench", "--seconds", "0.01", "--json")
    assert "%" in shown
    assert "matmul" in shown
    assert shown.split("\r")[-2].isspace()
    matmul = json.loads(result.stdout)["rows"][-1]
    assert matmul["rate"] == pytest.approx(2 * 1024**3 / matmul["seconds"] / 1e9)
    assert matmul["ratio"] == pytest.approx(matmul["seconds"] / matmul["numpy_seconds"])


def test_ctrl_c_ends_long_work_without_a_traceback():
    ours, theirs = pty.openpty()
    with subprocess.Popen([*DEVHAL, "bench", "--seconds", "600"], stderr=theirs) as process:
        assert b"preparing" in os.read(ours, 1024)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == -signal.SIGINT
    os.write(theirs, b"end")
    assert b"Traceback" not in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("program", "quiet"),
    [(["-m", "devhal"], True), (["bin/devhal"], True), (["-m", "mine"], False)],
)
def test_ctrl_c_while_the_package_loads_is_quiet_for_the_command_alone(tmp_path, program, quiet):
    (tmp_path / "sitecustomize.py").write_text(
        "import signal, sys\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def hook(event, details):\n"
        "    if event == 'import' and details[0] == 'devhal._core':\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "sys.addaudithook(hook)\n"
    )
    for name in ("bin/devhal", "mine/__init__.py"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("from devhal.cli import main")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    result = subprocess.run(
        [sys.executable, *program, "devhal"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        timeout=PATIENCE,
    )
    assert (result.returncode, result.stderr == b"") == (-signal.SIGINT, quiet)


@pytest.mark.parametrize("arguments", [["info"], ["view", "--help"]])
def test_a_closed_pipe_ends_the_command_quietly(arguments, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    result = start(*arguments, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


def test_a_full_disk_gets_one_line():
    with open("/dev/full", "w") as full:
        result = start("info", stdout=full)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "No space left" in result.stderr


def test_dump_prints_json(command, tmp_path):
    devhal.configure(dump={"dump_path": tmp_path})
    stream = devhal.Stream()
    stream.launch(fail, reads=[devhal.Tensor([1.0, float("nan"), 3.0])])
    with pytest.raises(devhal.DeviceError):
        stream.synchronize()
    devhal.configure(dump={"dump_path": os.environ["DEVHAL_DUMP_PATH"]})
    (dump,) = json.loads(command("dump", tmp_path, "--json")[1])["dumps"]
    (operand,) = json.loads(command("dump", dump["folder"], "--json")[1])["operands"]
    assert "boom" in dump["error"]
    assert [operand[key] for key in ("min", "max", "nan", "infinite")] == [1, 3, 1, 0]


@pytest.mark.parametrize("name", ["info", "run", "view", "replay", "dump", "bench"])
def test_each_help_gives_the_exit_statuses(command, capsys, name):
    with pytest.raises(SystemExit, match="0"):
        command(name, "--help")
    assert "Exit status" in capsys.readouterr().out
