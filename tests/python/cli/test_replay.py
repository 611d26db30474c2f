import signal
import subprocess
import sys

import pytest

from devhal.cli import main

TRACE = "op,id,bytes\nalloc,0,6291456\nalloc,1,4096\nfree,0,\nalloc,2,8388608\n"
PEAK = "(8392704 bytes)"


@pytest.fixture
def replay(tmp_path, capsys):
    """Runs `devhal replay` on a file's contents, and gives its status and what it printed."""

    def run(contents, *options):
        path = tmp_path / "trace.csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        status = main(["replay", *options, str(path)])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    handler = signal.getsignal(signal.SIGINT)
    yield run
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(
    ("options", "reserved", "ratio"),
    [
        ([], "10.0", "1.249"),
        (["--simulate"], "10.0", "1.249"),
        (["--simulate", "--pool", "naive"], "14.0", "1.750"),
    ],
)
def test_replay_prints_the_peaks_and_their_ratio(replay, options, reserved, ratio):
    status, text = replay(TRACE, *options)
    assert status == 0
    assert f"peak live      8.0 MiB {PEAK}\npeak reserved  {reserved} MiB" in text
    assert f"ratio          {ratio}\ntime" in text


@pytest.mark.parametrize(
    "contents",
    [
        TRACE.replace("\n", "\r\n"),
        TRACE.replace("\n", "\r").rstrip(),
        TRACE.encode("utf-8-sig"),
        TRACE.replace(",", "\t").encode("utf-16"),
        TRACE.encode("utf-16-be"),
        "sep=;\n" + TRACE.replace(",", ";").replace("8388608", "8.388.608"),
        TRACE.replace(",", "  "),
        TRACE.upper().replace(",", " , "),
        "Run 3, Monday\n,,\n" + TRACE.replace("free", "\n,,\n# later\nop,id,bytes\nfree"),
        TRACE.removeprefix("op,id,bytes\n"),
        TRACE.replace("4096", '"4,096"').replace("8388608", "8388608.0").replace("0,\n", "0\n"),
        TRACE.replace("8388608", "8.388608E+06") + "alloc,3,0\nfree,3,\n",
        'bytes,note,op,id\n4096,"a, b",alloc,0x7f\n8388608,,alloc,0x80\n,,free,0x7f\n',
    ],
)
def test_a_trace_is_read_as_people_save_it(replay, contents):
    status, text = replay(contents, "--simulate")
    assert (status, PEAK in text) == (0, True)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("realloc,3,8", "the op is 'realloc', not 'alloc' or 'free'"),
        ("free,0,", "block '0' is freed, but it is not live"),
        ("alloc,1,8", "block '1' is still live from line 3"),
        ("alloc,3,", "an alloc needs an id and its bytes"),
        ("alloc,3,-8", "'-8' is not a whole number"),
        ("alloc,3,1.5", "'1.5' is not a whole number"),
        ("alloc,3,4.000", "'4.000' could be 4 or 4000"),
        ("alloc,3,2.46E+07", "'2.46E+07' may have lost digits"),
        ("alloc,3,4,096", "'alloc,3,4,096' has 4 cells, but there are 3 columns"),
        ("alloc,3," + "9" * 30, "'" + "9" * 30 + "' is too large"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(replay, line, complaint):
    status, text = replay(TRACE + line)
    assert status == 1
    assert f"trace.csv, line 6: {complaint}" in text


@pytest.mark.parametrize(
    ("contents", "options", "complaint"),
    [
        ("", [], "expected the header 'op,id,bytes'"),
        ("op,id,bytes\n", [], "holds no allocations"),
        (b"\x1f\x8b\x08", [], "is compressed"),
        (TRACE, ["--pool", "best"], "'best' is not one of"),
        (TRACE, ["--memory-limit", "7MiB"], "out of memory"),
    ],
)
def test_other_faults_are_explained(replay, contents, options, complaint):
    status, text = replay(contents, *options)
    assert (status, complaint in text) == (1, True)


def test_the_command_reports_a_missing_file_without_a_traceback(tmp_path):
    path = tmp_path / "absent.csv"
    command = [sys.executable, "-m", "devhal", "replay", path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert result.stderr == f"devhal replay: cannot read {path}: No such file or directory\n"
