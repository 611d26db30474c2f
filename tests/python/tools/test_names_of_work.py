"""The timeline, the race checker and snapshots name the user's work, and keep its names as text."""

import asyncio
import concurrent.futures
import functools
import json
import re
import runpy
import sys
import threading
import timeit
import unittest
from contextlib import ExitStack

import pytest

import devhal
from devhal import RaceError, Stream
from support import DEVICE, HOST, Gate


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


@pytest.fixture
def checked():
    devhal.configure(hazards="check")
    yield
    devhal.configure(hazards="order")


def here(offset=0):
    frame = sys._getframe(1)
    return f"{__file__}:{frame.f_lineno + offset} in {frame.f_code.co_name}"


def slices(path, category):
    """In order of time, each with its stream's name and its end."""
    events = json.loads(path.read_text())["traceEvents"]
    rows = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    found = [e for e in events if e["ph"] == "X" and e["cat"] == category]
    for event in found:
        name = re.search("'(.*)'", rows[event["tid"]])
        event.update(stream=name and name[1], end=round(event["ts"] + event["dur"], 3))
    return sorted(found, key=lambda event: event["ts"])


def work_by_range(path):
    """For each range and stream, the names of the work that its span covers, to the nanosecond."""
    covered = {}
    for span in slices(path, "range_work"):
        work = [
            each
            for each in slices(path, "work")
            if each["stream"] == span["stream"] and span["ts"] <= each["ts"] < span["end"]
        ]
        assert (work[0]["ts"], work[-1]["end"]) == (span["ts"], span["end"])
        covered[span["name"].removesuffix(" (work)"), span["stream"]] = [
            each["name"] for each in work
        ]
    return covered


def queue(stream, *names):
    with stream:
        x = devhal.empty(2)
        for name in names:
            getattr(devhal.ops, name)(x)


@pytest.mark.parametrize("held_back", [False, True])
def test_a_range_marks_the_span_of_its_work_on_each_stream(path, held_back):
    a, b, idle = (Stream(name=name) for name in ("a", "b", "idle"))
    with devhal.trace(path), ExitStack() as gates:
        for stream in (a, b) if held_back else ():
            gates.enter_context(Gate(stream))
        queue(a, "exp")
        queue(idle, "exp")
        with devhal.trace_range("outer"):
            queue(a, "neg")
            with devhal.trace_range("inner"):
                queue(a, "relu")
                b.launch(int)
            queue(b, "neg")
            with devhal.trace_range("nothing"):
                pass
        queue(a, "exp")
    assert work_by_range(path) == {
        ("outer", "a"): ["neg", "relu"],
        ("outer", "b"): ["launch int", "neg"],
        ("inner", "a"): ["relu"],
        ("inner", "b"): ["launch int"],
    }
    assert [each["name"] for each in slices(path, "range")] == ["outer", "inner", "nothing"]


def test_a_range_leaves_out_the_work_of_other_threads(path):
    a, b = Stream(name="a"), Stream(name="b")
    with (
        concurrent.futures.ThreadPoolExecutor(1) as other,
        devhal.trace(path),
    ):
        other.submit(int).result()
        with devhal.trace_range("mine"):
            other.submit(queue, a, "exp").result()
            queue(a, "neg")
            other.submit(queue, b, "exp").result()
            other.submit(queue, a, "exp").result()
    assert work_by_range(path) == {("mine", "a"): ["neg"]}


def test_a_range_follows_its_task_and_the_tasks_that_start_in_it(path):
    async def request(name, op):
        stream = Stream(name=name)
        with devhal.trace_range(name):
            queue(stream, op)
            await asyncio.sleep(0)
            await asyncio.to_thread(queue, stream, op)

    async def serve():
        with devhal.trace_range("all"):
            await asyncio.gather(request("a", "neg"), request("b", "exp"))

    with devhal.trace(path):
        asyncio.run(serve())
    assert work_by_range(path) == {
        (name, stream): [op, op]
        for stream, op in (("a", "neg"), ("b", "exp"))
        for name in ("all", stream)
    }


def on_a_thread(function, *arguments):
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        return executor.submit(function, *arguments).result()


@pytest.mark.parametrize("close", [lambda g: g.close(), lambda g: on_a_thread(g.close)])
def test_a_range_that_a_generator_leaves_takes_in_no_more_work(path, close):
    def steps():
        with devhal.trace_range("first"):
            yield

    stream, generator = Stream(name="a"), steps()
    with devhal.trace(path):
        next(generator)
        with devhal.trace_range("second"):
            queue(stream, "neg")
            close(generator)
            queue(stream, "relu")
        queue(stream, "exp")
    assert work_by_range(path) == {("first", "a"): ["neg"], ("second", "a"): ["neg", "relu"]}


def test_a_range_from_an_earlier_trace_is_not_taken_for_one_of_this_trace(path):
    stream = Stream(name="a")
    with ExitStack() as old:
        with devhal.trace(path):
            old.enter_context(devhal.trace_range("old"))
        with devhal.trace(path), devhal.trace_range("new"):
            old.close()
            queue(stream, "neg")
    assert work_by_range(path) == {("new", "a"): ["neg"]}


def microseconds(text):
    number, unit = text.split()
    return float(number) * {"us": 1, "ms": 1e3, "s": 1e6}[unit]


def op_rows(summary):
    table = summary.split("Time by op:\n")[1].split("\n\n")[0]
    rows = re.findall(r"^ *(\S+ \w+) +(\d+)% +(\S+ \w+) +(\d+)  (.*)$", table, re.M)
    return {
        name: (microseconds(busy), int(share), microseconds(longest), int(count))
        for busy, share, longest, count, name in rows
    }


def test_the_summary_has_the_time_of_each_op_over_all_streams(path):
    with devhal.trace(path) as trace:
        queue(Stream(), "neg", "exp", "neg")
        queue(Stream(), "neg")
        Stream().launch(sum, args=[range(100_000)])
    times = {}
    for work in slices(path, "work"):
        busy = work["dur"] - work.get("args", {}).get("preempted", 0)
        times.setdefault(work["name"], []).append(busy)
    rows = op_rows(trace.summary())
    assert list(rows) == sorted(times, key=lambda name: -sum(times[name]))
    assert {name: len(each) for name, each in times.items()} == {
        "neg": 3,
        "exp": 1,
        "launch sum": 1,
    }
    for name, each in times.items():
        share = 100 * sum(each) / sum(map(sum, times.values()))
        expected = (sum(each), round(share), max(each), len(each))
        assert rows[name] == pytest.approx(expected, rel=0.011, abs=1)


class Loader:
    def __call__(self):
        pass


def test_a_callable_with_no_name_is_named_by_its_function_or_its_class(path):
    with devhal.trace(path) as trace:
        for function in (functools.partial(len, ()), Loader(), Loader().__call__):
            devhal.current_stream().launch(function)
    assert op_rows(trace.summary()).keys() == {"launch len", "launch Loader", "launch __call__"}


def test_the_summary_adds_up_the_ops_beyond_the_first_twelve(path):
    with devhal.trace(path) as trace:
        for number in range(15):
            function = functools.partial(int)
            function.__name__ = f"step{number}"
            devhal.current_stream().launch(function)
    assert len(op_rows(trace.summary())) == 12
    assert re.search(r"^and \S+ \w+ in 3 more$", trace.summary(), re.M)


# Each calls `wait` from the standard library's code.
THROUGH_THE_STANDARD_LIBRARY = {
    "threading": lambda wait: threading.Thread(target=wait).run(),
    "unittest": lambda wait: unittest.FunctionTestCase(wait).debug(),
    "timeit": lambda wait: timeit.Timer(wait).timeit(1),
    "frozen": lambda wait: runpy._run_code(compile("f()", "<frozen x>", "exec"), {"f": wait}),
}


@pytest.mark.parametrize("module", THROUGH_THE_STANDARD_LIBRARY)
def test_a_stall_names_the_line_that_called_the_standard_library(path, module):
    stream, through = Stream(), THROUGH_THE_STANDARD_LIBRARY[module]
    with devhal.trace(path) as trace, Gate(stream), pytest.raises(TimeoutError):
        through(functools.partial(stream.synchronize, 0.01))
    assert f"; at {__file__}:{through.__code__.co_firstlineno} in <lambda>\n" in trace.summary()


def test_a_users_module_may_have_the_name_of_a_standard_one(path):
    stream, names = Stream(), {"__name__": "copy"}
    with devhal.trace(path) as trace, Gate(stream), pytest.raises(TimeoutError):
        exec(compile("s.synchronize(0.01)", "/mine/copy.py", "exec"), names | {"s": stream})
    assert "; at /mine/copy.py:1 in <module>\n" in trace.summary()


@pytest.mark.parametrize(
    "elsewhere", [on_a_thread, lambda *call: asyncio.run(asyncio.to_thread(*call))]
)
def test_a_stall_on_an_executors_thread_names_the_line_that_queued_the_work(path, elsewhere):
    stream, gate = Stream(), threading.Event()
    with devhal.trace(path) as trace:
        line, _ = here(), stream.launch(gate.wait)
        with pytest.raises(TimeoutError):
            elsewhere(stream.synchronize, 0.01)
        gate.set()
    assert re.search(
        f"blocked by synchronize.*; queued at {re.escape(line)}$", trace.summary(), re.M
    )
    assert slices(path, "blocked")[0]["args"]["queued_at"] == line


def test_a_snapshot_names_the_line_that_called_the_standard_library():
    devhal.configure(memory_history=True)
    try:
        kept, line = functools.singledispatch(devhal.empty)(12345), sys._getframe().f_lineno
        snapshot = devhal.memory_snapshot(device=DEVICE)
    finally:
        devhal.configure(memory_history=False)
    (block,) = (each for each in snapshot["devices"][0]["blocks"] if each["bytes"] == kept.nbytes)
    site = snapshot["sites"][block["site"]]
    assert (site["file"], site["line"]) == (__file__, line)


def sides(error):
    """The lines that a RaceError gives for each side."""
    first, second, _ = re.split(r"\n  (?:second|fix):", str(error))
    return [re.findall(r"(?:, at|called from) (.*)", side) for side in (first, second)]


ACCESSES = {
    "op": lambda stream, x: x.copy_(1),
    "launch": lambda stream, x: stream.launch(len, writes=[x]),
    "copy": lambda stream, x: x.copy_(devhal.empty(4, device=HOST)),
}


@pytest.mark.parametrize("access", ACCESSES)
def test_a_race_shows_four_lines_of_each_side(checked, access):
    write = ACCESSES[access]
    lines = [f"{__file__}:{write.__code__.co_firstlineno} in <lambda>"]

    def helper(stream, x):
        with stream:
            lines[1:] = [here(1)]
            functools.singledispatch(write)(stream, x)

    def layer(stream, x):
        helper(stream, x)

    x = devhal.empty(4, device=HOST if access == "launch" else DEVICE)
    first, _ = here(), layer(Stream(), x)
    with pytest.raises(RaceError) as caught:
        (second := here(), layer(Stream(), x))
    lines.append(f"{__file__}:{layer.__code__.co_firstlineno + 1} in layer")
    assert sides(caught.value) == [[*lines, first], [*lines, second]]


NAME = "数据é\x1b[2J\x07\r\x7f\x9b\u202e\u2028"
ESCAPED = r"数据é\x1b[2J\x07\x0d\x7f\x9b\u202e\u2028"


def summary_with_a_function(folder):
    stream, gate = Stream(), threading.Event()
    function = functools.partial(gate.wait)
    function.__name__ = NAME
    with devhal.trace(folder / "run.json") as trace:
        stream.launch(function)
        with pytest.raises(TimeoutError):
            stream.synchronize(0.01)
        gate.set()
    return trace.summary()


def code_named(source):
    return compile(source, NAME, "exec").replace(co_name=NAME + "\n")


def summary_with_a_line(folder):
    with (
        devhal.trace(folder / "run.json") as trace,
        Gate(s := Stream()),
        pytest.raises(TimeoutError),
    ):
        exec(code_named("s.synchronize(0.01)"), {"s": s})
    assert "\\x0a" in trace.summary()
    return trace.summary()


def message_of(kind, function, *arguments):
    with pytest.raises(kind) as caught:
        function(*arguments)
    return str(caught.value)


def race_with_a_caller(folder):
    with ExitStack() as stack:
        devhal.configure(hazards="check")
        stack.callback(devhal.configure, hazards="order")
        x = devhal.ones(2)
        stack.enter_context(Stream(name=NAME))
        return message_of(RaceError, exec, code_named("f()"), {"f": lambda: -x})


def failure_of_a_function(folder):
    def function():
        raise ValueError(NAME)

    function.__qualname__ = NAME
    stream = Stream()
    stream.launch(function)
    return message_of(devhal.DeviceError, stream.synchronize)


def unwritable_snapshot(folder):
    return message_of(ValueError, devhal.memory_snapshot, folder / NAME / "memory.json")


def snapshot_when_memory_runs_out(folder):
    devhal.configure(oom_snapshot=folder / NAME)
    try:
        return message_of(devhal.OutOfMemoryError, devhal.empty, 1 << 48)
    finally:
        devhal.configure(oom_snapshot=None)


@pytest.mark.parametrize(
    "text_of",
    [
        summary_with_a_function,
        summary_with_a_line,
        race_with_a_caller,
        failure_of_a_function,
        unwritable_snapshot,
        snapshot_when_memory_runs_out,
    ],
)
def test_names_keep_their_letters_and_lose_their_control_characters(text_of, tmp_path):
    text = text_of(tmp_path)
    assert ESCAPED in text
    assert text.replace("\n", "").isprintable()
