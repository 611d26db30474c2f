"""The timeline does not count the wait for a core as work."""

import json
import re

import pytest

from support import run_python

pytestmark = pytest.mark.host

PROGRAM = """
import hashlib, os, threading
{limit}
x, big, data = devhal.ones((512, 512)), devhal.ones(1 << 22), bytes(16 << 20)
streams = [devhal.Stream(priority={priority}) for number in range(6)]
devhal.synchronize()
with devhal.trace({path!r}) as trace:
    for stream in streams * 2:
        with stream:
            {work}
print(trace.summary())
"""
ONE_CORE = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
ONE_THREAD = "devhal.configure(threads=1)"


@pytest.mark.parametrize(
    ("limit", "priority", "work"),
    [
        (ONE_THREAD, "0", "x @ x"),
        (ONE_THREAD, "0", "devhal.ops.exp(big)"),
        (ONE_THREAD, "0", "devhal.empty(1 << 22).copy_(big)"),
        (ONE_THREAD, "-number", "devhal.ops.exp(big)"),
        (ONE_CORE, "0", "x @ x"),
        (ONE_CORE + "; devhal.configure(threads=6)", "0", "x @ x @ x @ x @ x"),
        (ONE_CORE, "0", "stream.launch(hashlib.sha512, args=[data])"),
    ],
    ids=["matmul", "exp", "copy", "priorities", "affinity", "too many threads", "functions"],
)
def test_one_core_gives_no_overlap(tmp_path, limit, priority, work):
    path = str(tmp_path / "run.json")
    summary = run_python(PROGRAM.format(limit=limit, priority=priority, work=work, path=path))
    assert float(re.search(r"Overlap: (.*?)x", summary)[1]) < 1.2, summary
    assert int(re.search(r"busy for (\d+)%", summary)[1]) < 20, summary


def events_of(path, program):
    run_python(f"PATH = {str(path)!r}\n" + program)
    events = [each for each in json.loads(path.read_text())["traceEvents"] if each["ph"] == "X"]
    return [{**each, "end": each["ts"] + each["dur"]} for each in events]


def test_work_that_gives_way_to_an_urgent_stream_is_paused_meanwhile(tmp_path):
    program = """
devhal.configure(threads=1)
x, small = devhal.ones((2048, 2048)), devhal.ones(1 << 18)
slow, urgent = devhal.Stream(priority=1), devhal.Stream(priority=0)
devhal.synchronize()
with devhal.trace(PATH):
    with slow:
        x @ x
    with urgent:
        while not slow.query():
            devhal.ops.exp(small)
            urgent.synchronize()
"""
    events = events_of(tmp_path / "run.json", program)
    (matmul,) = (each for each in events if each["name"] == "matmul")
    pauses = [each for each in events if each["cat"] == "pause" and each["tid"] == matmul["tid"]]
    during = [e for e in events if e["name"] == "exp" and matmul["ts"] < e["ts"] < matmul["end"]]
    assert during
    for op in during:
        assert any(pause["ts"] < op["ts"] < op["end"] < pause["end"] for pause in pauses)


def test_a_function_begins_once_it_has_the_gil(tmp_path):
    program = """
import sys
sys.setswitchinterval(1000)
with devhal.trace(PATH):
    with devhal.trace_range("holding the GIL"):
        devhal.current_stream().launch(int)
        sum(range(3_000_000))
"""
    events = {each["name"]: each for each in events_of(tmp_path / "run.json", program)}
    assert events["launch int"]["ts"] > events["holding the GIL"]["end"]
