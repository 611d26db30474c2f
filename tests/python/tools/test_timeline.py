"""The timeline. tests/perfetto/test_perfetto.py has Perfetto read it."""

import asyncio
import json
import os
import re
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest

import devhal
from devhal import Stream
from support import DEVICE, HOST, Gate, fail, run_python


class Timeline:
    def __init__(self, path):
        self.file = json.loads(path.read_text())
        self.events = self.file["traceEvents"]
        self.tracks = {
            event["tid"]: event["args"]["name"]
            for event in self.events
            if event.get("name") == "thread_name"
        }

    def find(self, **wanted):
        found = [event for event in self.events if wanted.items() <= event.items()]
        for event in found:
            event.update(track=self.tracks.get(event["tid"]), end=event["ts"] + event.get("dur", 0))
        return found

    def slice(self, name):
        (only,) = self.find(ph="X", name=name)
        return only


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def label(stream):
    return f"stream {stream.id} '{stream.name}' of {DEVICE.device_type}:0"


def take(seconds):
    """Work of a known length."""
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def test_work_is_timed_where_it_runs_and_an_automatic_wait_names_its_tensor(path):
    producer, consumer = Stream(name="producer"), Stream(name="consumer")
    x = devhal.ones((64, 32))
    devhal.synchronize()
    with devhal.trace(path) as trace, Gate(producer) as gate:
        gate.reached.wait()
        with devhal.trace_range("submitting"):
            with producer:
                y = devhal.ops.matmul(x, x, transpose_b=True)
            with consumer:
                y @ x
        take(0.02)
    timeline = Timeline(path)
    first, second = sorted(timeline.find(name="matmul"), key=lambda event: event["ts"])
    wait, held, host = map(timeline.slice, ("automatic wait", "launch _hold", "submitting"))
    assert [each["track"] for each in (held, first, wait, second, host)] == [
        *[label(producer)] * 2,
        *[label(consumer)] * 2,
        "main thread",
    ]
    assert held["ts"] < host["ts"] < wait["ts"] < host["end"] < held["end"] - 19_000
    assert held["end"] < first["ts"] < first["end"] < wait["end"] < second["ts"]
    assert wait["args"]["for"] == f"matmul on {label(producer)}"
    assert re.match(r"reading float32\[64, 64\] at 0x", wait["args"]["tensor"])
    assert __file__ in wait["args"]["at"]
    (start,), (finish,) = (timeline.find(ph=phase, cat="automatic_wait") for phase in "sf")
    assert start["id"] == finish["id"]
    for end, inside in ((start, first), (finish, second)):
        assert end["tid"] == inside["tid"]
        assert inside["ts"] < end["ts"] < inside["end"]
    assert (
        f"{label(consumer)} waited for matmul on {label(producer)}; automatic, before reading"
        in trace.summary()
    )
    assert timeline.file["otherData"] == {
        "format": "devhal-trace",
        "version": 1,
        "dropped": 0,
        "summary": trace.summary(),
    }


def test_a_wait_lasts_until_the_end_of_a_chain_and_a_satisfied_one_still_has_its_arrow(path):
    a, b, c = (Stream(name=name) for name in "abc")
    with devhal.trace(path):
        with Gate(a):
            event = a.record_event(devhal.Event(enable_timing=True))
            b.wait_event(event)
            c.wait_stream(b)
            take(0.005)
        a.synchronize()
        devhal.current_stream().wait_event(event)
    timeline = Timeline(path)
    waits = {wait["track"]: wait for wait in timeline.find(ph="X", name="wait")}
    assert timeline.slice("launch _hold")["end"] < waits[label(b)]["end"] < waits[label(c)]["end"]
    assert len(waits) == 3
    assert waits[label(b)]["args"]["for"] == f"launch _hold on {label(a)}"
    assert waits[label(c)]["args"]["for"] == f"launch _hold on {label(a)}, through {label(b)}"
    assert len(timeline.find(ph="s", cat="wait")) == 3


def test_a_host_that_waits_for_a_waiting_stream_is_told_the_true_cause(path):
    a, b = Stream(name="a"), Stream(name="b")
    with devhal.trace(path):
        b.launch(int)
        b.synchronize()
        with Gate(a):
            b.wait_stream(a)
            with pytest.raises(TimeoutError):
                b.synchronize(timeout=0.001)
    blocked = Timeline(path).find(name="synchronize")[-1]
    assert blocked["args"]["for"] == f"launch _hold on {label(a)}, through {label(b)}"


@pytest.mark.filterwarnings("ignore:.*events were dropped")
@pytest.mark.parametrize("end", ["exception", "limit"])
def test_work_that_outlasts_the_timeline_is_blamed_and_not_the_work_before_it(path, end):
    a, b = Stream(name="a"), Stream(name="b")
    with suppress(KeyError), ExitStack() as gates, devhal.trace(path, limit="8KiB"):
        a.launch(int)
        gate = gates.enter_context(Gate(a))
        gate.reached.wait()
        b.wait_stream(a)
        with pytest.raises(TimeoutError):
            b.synchronize(timeout=0.005)
        if end == "exception":
            fail()
        for _ in range(200):
            with devhal.trace_range("filler"):
                pass
        gate.open()
    wait, blocked = map(Timeline(path).slice, ("wait", "synchronize"))
    assert wait["args"]["for"] == f"unfinished work on {label(a)}"
    assert blocked["args"]["for"] == f"unfinished work on {label(a)}, through {label(b)}"
    assert wait["end"] > blocked["end"]


def test_a_function_that_is_running_when_the_trace_begins_is_shown_from_there(path):
    a, b = Stream(name="a"), Stream(name="b")
    with Gate(a) as gate:
        gate.reached.wait()
        with devhal.trace(path):
            b.wait_stream(a)
            take(0.005)
            gate.open()
    held, wait = map(Timeline(path).slice, ("launch", "wait"))
    assert held["ts"] < wait["ts"] < held["end"] - 4_900
    assert wait["end"] > held["end"]


def test_a_blocked_host_names_the_call_and_its_cause(path):
    stream = Stream(name="slow")
    with devhal.trace(path) as trace, Gate(stream) as gate:
        gate.reached.wait()
        stream.launch(int)
        with pytest.raises(TimeoutError):
            stream.synchronize(timeout=0.01)
        gate.open()
    blocked = Timeline(path).slice("synchronize")
    assert (blocked["cat"], blocked["track"]) == ("blocked", "main thread")
    assert blocked["args"]["for"] == f"launch _hold on {label(stream)}"
    assert blocked["dur"] > 9_900
    assert "main thread was blocked by synchronize, waiting for launch _hold" in trace.summary()


@pytest.mark.parametrize("together", [True, False])
def test_the_summary_agrees_with_the_file_on_busy_time_and_overlap(path, together):
    streams = Stream(name="a"), Stream(name="b")
    both = threading.Barrier(2 if together else 1)

    def work():
        both.wait()
        take(0.01)
        both.wait()

    with devhal.trace(path) as trace:
        for stream in streams:
            stream.launch(work)
            if not together:
                stream.synchronize()
    a, b = Timeline(path).find(name="launch work")
    busy = [each["dur"] - each.get("args", {}).get("preempted", 0) for each in (a, b)]
    span = min(sum(busy), max(a["end"], b["end"]) - min(a["ts"], b["ts"]))
    overlap = float(re.search(r"Overlap: (.*?)x", trace.summary())[1])
    assert overlap == pytest.approx(sum(busy) / span, abs=0.006)
    assert (max(a["ts"], b["ts"]) < min(a["end"], b["end"])) == together
    for each, time_busy in zip((a, b), busy, strict=True):
        shown, unit = re.search(rf"([\d.]+) (.)s .* 1  {each['track']}", trace.summary()).groups()
        assert float(shown) == pytest.approx(time_busy / {"u": 1, "m": 1000}[unit], abs=0.006)
        assert each["dur"] > 9_900


def test_times_are_the_devices_and_not_those_of_the_calls(path):
    x = devhal.ones(1 << 21)
    start, end = (devhal.Event(enable_timing=True) for _ in range(2))
    devhal.ops.exp(x)  # The first may have to be compiled.
    devhal.synchronize()
    with devhal.trace(path):
        # The trace's own marker follows each record, so only an earlier one is sure to precede
        # `start` on the device's clock.
        devhal.Event(enable_timing=True).record()
        start.record()
        devhal.ops.exp(x)
        end.record()
    first, _, last = Timeline(path).find(name="record")
    assert last["end"] - first["ts"] > 0.99 * 1000 * start.elapsed_time(end)


def test_a_native_block_spans_its_work(path):
    with devhal.trace(path), Stream().access(writes=[devhal.empty(4)]):
        take(0.005)
    assert Timeline(path).find(name="access", cat="work")[0]["dur"] > 4_900


def test_memory_counters_follow_the_pool(path):
    before = devhal.memory_allocated()
    with devhal.trace(path):
        devhal.empty(1 << 20)
    timeline = Timeline(path)
    (process,) = timeline.find(name="process_name", args={"name": f"{DEVICE.device_type}:0"})
    samples = [event["args"] for event in timeline.find(ph="C", pid=process["pid"])]
    assert [sample["allocated"] - before for sample in samples] == [0, 4 << 20, 0, 0]
    assert samples[1]["reserved"] >= samples[1]["allocated"]


def test_names_stay_text_and_a_launched_functions_range_is_on_its_stream(path):
    name = '"},\\ </script>\n\u2028é'
    stream = Stream(name=name)

    def work():
        with devhal.trace_range(name):
            pass

    with devhal.trace(path):
        stream.launch(work)
    timeline = Timeline(path)
    assert timeline.slice(name)["track"].startswith(timeline.slice("launch work")["track"])


def test_ranges_of_interleaved_tasks_get_rows_of_their_own(path):
    async def task(name):
        with devhal.trace_range(name):
            await asyncio.sleep(0)

    async def both():
        await asyncio.gather(task("a"), task("b"))

    with devhal.trace(path):
        asyncio.run(both())
    assert [Timeline(path).slice(name)["track"] for name in "ab"] == [
        "main thread",
        "main thread (2)",
    ]


def test_threads_that_share_one_range_each_end_their_own(path):
    block, both = devhal.trace_range("shared"), threading.Barrier(2)

    def later():
        with block:
            both.wait()
            both.wait()

    thread = threading.Thread(target=later)
    with devhal.trace(path):
        with block:
            thread.start()
            both.wait()
        both.wait()
        thread.join()
    ranges = sorted(Timeline(path).find(name="shared"), key=lambda each: each["end"])
    assert [each["track"] for each in ranges] == ["main thread", f"thread {thread.native_id}"]


def test_a_dropped_streams_work_stays_on_its_own_track(path):
    with devhal.trace(path):
        for name in "abc":
            with Stream(name=name) as stream:
                devhal.ones(2)
                stream.synchronize()
            del stream
    tracks = [event["track"] for event in Timeline(path).find(name="full")]
    assert [track.split("'")[1] for track in tracks] == list("abc")


def test_it_says_what_it_dropped_beyond_its_limit(path):
    x = devhal.ones(2)

    def too_much():
        with trace:
            for _ in range(1000):
                x + x

    trace = devhal.trace(path, limit="8KiB")
    with pytest.warns(RuntimeWarning, match="events were dropped"):
        too_much()
    timeline = Timeline(path)
    assert 0 < len(timeline.find(name="add")) < 8192 / 40
    assert trace.dropped >= 1000 - len(timeline.find(name="add"))
    assert timeline.file["otherData"]["dropped"] == trace.dropped
    assert f"Dropped {trace.dropped} events" in trace.summary()
    assert timeline.find(ph="i", name=f"{trace.dropped} events dropped")


def test_an_exception_still_leaves_a_file_and_does_not_wait(path):
    with Gate(Stream()), pytest.raises(KeyError), devhal.trace(path) as trace:
        fail()
    assert "unfinished work of 1 stream" in trace.summary()
    assert Timeline(path).events


def test_the_end_of_a_trace_leaves_failures_to_the_users_own_wait(path):
    stream = Stream()
    with devhal.trace(path):
        stream.launch(fail, writes=[devhal.empty(1, device=HOST)])
    assert Timeline(path).slice("launch fail")
    with pytest.raises(devhal.DeviceError, match="boom"):
        stream.synchronize()


def test_bad_arguments_are_refused_at_once_and_spoil_nothing(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A name that was cut at its NUL would make the file "a" here.
    path.write_text("old")
    for arguments, error, message in [
        ({"path": tmp_path / "no" / "x.json"}, ValueError, "No such file"),
        ({"path": tmp_path}, ValueError, "Is a directory"),
        ({"path": ""}, ValueError, "cannot write ''"),
        ({"path": "a\0b"}, ValueError, "cannot write"),
        ({"path": 3}, TypeError, "path must be"),
        ({"path": path, "limit": 1}, ValueError, "limit must be from 4"),
        ({"path": path, "limit": "lots"}, ValueError, "limit: 'lots'"),
        ({"path": path, "limit": 1.5}, TypeError, "limit must be"),
    ]:
        with pytest.raises(error, match=message), devhal.trace(**arguments):
            pass
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(TypeError, match="name must be"):
        devhal.trace_range(3)
    with devhal.trace(path) as trace:
        assert path.read_text() == "old"
        with pytest.raises(devhal.DeviceError, match="another trace"), devhal.trace(path):
            pass
        with pytest.raises(ValueError, match="no summary"):
            trace.summary()
        devhal.Tensor(np.ones(2)) + 1
    assert Timeline(path).slice("add")


def test_a_forked_child_leaves_the_parents_trace_alone_and_may_start_its_own(path):
    run_python(
        f"""
        import os, warnings
        warnings.simplefilter("ignore")
        os.chdir({os.fspath(path.parent)!r})
        x = devhal.ones(2, device="cpu")
        with devhal.trace("run.json"):
            os.chdir("/")
            child = os.fork()
            if child:
                os.waitpid(child, 0)
                assert not os.path.exists({os.fspath(path)!r})
                x + x
        if not child:
            with devhal.trace({os.fspath(path.with_name("child.json"))!r}):
                x * x
            os._exit(0)
        """
    )
    for name, op in (("run.json", "add"), ("child.json", "mul")):
        assert [each["name"] for each in Timeline(path.with_name(name)).find(cat="work")] == [op]
