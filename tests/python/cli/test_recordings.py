"""`devhal replay` and `devhal view` on the files of PyTorch, RMM and MindSpore."""

import gzip
import json
import os
import pickle
import signal

import pytest

from devhal.cli import main
from devhal.cli._recordings import load

pytestmark = pytest.mark.host

MIB = 1 << 20
BASE = 0x7F00_0000_0000
TORCH = "/env/lib/python3.12/site-packages/torch/nn/modules/linear.py"


class File:
    def __init__(self, path, capsys):
        self.path, self.capsys = path, capsys

    def holding(self, contents):
        if not isinstance(contents, str | bytes):
            contents = pickle.dumps(contents)
        self.path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return self

    def run(self, command, *options):
        return main([command, str(self.path), *options]), *self.capsys.readouterr()

    def text(self, command, *options):
        status, out, err = self.run(command, *options)
        assert (status, err) == (0, "")
        return out

    def replay(self, *options):
        return json.loads(self.text("replay", "--json", *options))

    def view(self):
        return json.loads(self.text("view", "--json"))["devices"]

    def sites(self):
        """The MiB that each site holds at the first device's peak."""
        return {
            share["site"] and (share["site"]["file"], share["site"]["line"]): share["bytes"] / MIB
            for share in self.view()[0]["peak_sites"]
        }

    def contradiction(self):
        """Checks that both commands give it, and none of the allocator's figures."""
        report, (viewed,) = self.replay(), self.view()
        reason = report["unreliable"]
        assert (report["allocator_peak_reserved"], viewed["reserved"]) == (None, None)
        assert viewed["unreliable"] == reason
        for text in (self.text("replay"), self.text("view")):
            assert f"unreliable: {reason}." in text
            assert "saved" not in text
        return reason

    def complaint(self):
        status, out, err = self.run("replay")
        assert (status, out, err.count("\n")) == (1, "", 1)
        assert self.run("view") == (1, "", err.replace("replay", "view", 1))
        return err.removeprefix(f"devhal replay: {self.path}")


@pytest.fixture
def file(tmp_path, capsys):
    handler = signal.getsignal(signal.SIGINT)
    yield File(tmp_path / "recording", capsys).holding
    signal.signal(signal.SIGINT, handler)


def entry(action, at, mib, **more):
    return {"action": action, "addr": BASE + at * MIB, "size": mib * MIB, "stream": 0, **more}


def freed(at, mib):
    return [entry("free_requested", at, mib), entry("free_completed", at, mib)]


def segment(at, *blocks, device=0):
    """A block is a record, or its MiB, which are negative if it is idle."""
    blocks = [block(each) if isinstance(each, int) else each for each in blocks]
    size = sum(each["size"] for each in blocks)
    return {"device": device, "address": BASE + at * MIB, "total_size": size, "blocks": blocks}


def block(mib, **more):
    return {"size": abs(mib) * MIB, "state": "active_allocated" if mib > 0 else "inactive", **more}


def frames(*places):
    return [{"filename": name, "line": line, "name": "f"} for name, line in places]


def snapshot(trace, *segments):
    return {"segments": list(segments), "device_traces": [trace]}


GROWING = snapshot(
    [
        *(entry("segment_alloc", 0, 40_000), entry("alloc", 0, 40_000), *freed(0, 40_000)),
        *(entry("segment_alloc", 50_000, 60_000), entry("alloc", 50_000, 60_000)),
    ],
    segment(0, -40_000),
    segment(50_000, 60_000),
)


def test_a_pytorch_snapshot_is_simulated_in_every_pool_beside_what_pytorch_reserved(file):
    report = file(GROWING).replay()
    assert (report["allocator"], report["allocator_peak_reserved"]) == ("PyTorch", 100_000 * MIB)
    reserved = {pool["pool"]: pool["peak_reserved"] // MIB for pool in report["pools"]}
    assert (reserved["remap"], reserved["naive"], len(reserved)) == (60_000, 100_000, 5)
    assert file(GROWING).text("replay", "--pool", "remap").splitlines()[-2:] == [
        "PyTorch   100000.0 MiB  1.667",
        "remap      60000.0 MiB  1.000  40000.0 MiB   40.0%",
    ]
    huge = snapshot([entry("alloc", 0, 1 << 26)])
    assert "the host would run out" in file(huge).run("replay", "--no-simulate")[2]


def test_a_snapshot_that_begins_in_mid_run_starts_with_what_was_live_and_reserved(file):
    trace = [entry("alloc", 12, 4), *freed(100, 30), entry("segment_free", 100, 32)]
    old = block(12, requested_size=11 * MIB, frames=frames(("model.py", 3)))
    recording = file(snapshot(trace, segment(0, old, 4, -4)))
    report = recording.replay()
    assert (report["peak_live"], report["allocator_peak_reserved"]) == (45 * MIB, 52 * MIB)
    assert recording.sites() == {None: 34, ("model.py", 3): 11}
    assert [recording.view()[0][key] for key in ("live", "reserved")] == [15 * MIB, 20 * MIB]
    assert "the saving may be overstated" in recording.text("replay")
    assert "overstated" not in file(GROWING).text("replay")


def test_a_block_is_live_until_its_free_completes_unless_those_entries_were_skipped(file):
    trace = [entry("alloc", 0, 8), entry("free_requested", 0, 8), entry("alloc", 8, 2)]
    trace += [entry("snapshot", 0, 0), entry("annotate", 8, 0)]
    assert file(snapshot([*trace, entry("free_completed", 0, 8)])).replay()["peak_live"] == 10 * MIB
    assert file(snapshot(trace)).replay()["peak_live"] == 8 * MIB


def test_expandable_segments_are_mapped_and_unmapped_in_any_parts(file):
    trace = [entry("segment_map", 20, 40), entry("alloc", 10, 45), *freed(10, 45)]
    recording = file(
        snapshot([*trace, entry("segment_unmap", 10, 30)], segment(0, 10), segment(40, -20))
    )
    report = recording.replay()
    figures = [report[f"allocator_{when}_reserved"] // MIB for when in ("first", "peak")]
    assert (figures, recording.view()[0]["reserved"]) == ([20, 60], 30 * MIB)
    blocks = load(recording.path).devices[0].blocks
    assert (blocks["base"].tolist(), blocks["offset"].tolist()) == ([BASE, BASE], [0, 10 * MIB])


def test_segments_that_could_not_have_held_the_blocks_are_not_compared(file):
    trace = [entry("alloc", 0, 8), *freed(0, 8)]
    assert "more is live than" in file(snapshot(trace, segment(0, -2))).contradiction()


@pytest.mark.parametrize("rounds", [1, 2])
@pytest.mark.parametrize("skipped", ["alloc", "free", "segment_free"])
def test_a_snapshot_whose_entries_do_not_lead_to_its_segments_is_unreliable(file, skipped, rounds):
    trace = [entry("alloc", 0, 2), *freed(0, 2)] * rounds + [entry("alloc", 0, 1)] * (2 - rounds)
    trace += [entry("alloc", 4, 2), *freed(4, 2)]
    trace += [entry("segment_alloc", 50, 20), entry("segment_free", 50, 20)]
    end = segment(0, 1 if rounds == 1 else -1, -19)
    assert file(snapshot(trace, end)).replay()["unreliable"] is None
    kept = [each for each in trace if not each["action"].startswith(skipped)]
    assert "entries are missing" in file(snapshot(kept, end)).contradiction()


def test_a_trace_with_live_blocks_needs_no_segments_at_its_end(file):
    trace = [entry("segment_alloc", 0, 20), entry("alloc", 0, 15)]
    assert file(snapshot(trace)).replay()["allocator_peak_reserved"] == 20 * MIB
    assert "entries are missing" in file(snapshot([*trace, *freed(0, 15)])).contradiction()


@pytest.mark.parametrize("state", ["active_pending_free", "active_awaiting_free"])
def test_a_block_whose_free_is_pending_at_the_end_is_live(file, state):
    trace = [entry("alloc", 0, 10), entry("free_requested", 0, 10)] * 2 + [entry("alloc", 10, 10)]
    report = file(snapshot(trace, segment(0, block(10, state=state), 10))).replay()
    assert (report["peak_live"], report["events"], report["unreliable"]) == (20 * MIB, 4, None)


def test_each_device_of_a_snapshot_is_read_and_the_fullest_replayed(file):
    traces = [[entry("alloc", 0, 2)], [], [entry("alloc", 0, 6)]]
    recording = file({"segments": [], "device_traces": traces, "host_traces": traces[0]})
    assert [device["device"] for device in recording.view()] == ["cpu_pinned:0", "gpu:0", "gpu:2"]
    assert recording.replay()["device"] == "gpu:2"
    assert recording.replay("--device", "cuda:0")["peak_live"] == 2 * MIB


@pytest.mark.parametrize("idle", [[], [entry("snapshot", 0, 0)]])
def test_the_default_device_is_one_with_events(file, idle):
    segments = [segment(0, 2), segment(10, 200, device=1)]
    recording = file({"segments": segments, "device_traces": [[entry("alloc", 0, 2)], idle]})
    assert recording.replay()["device"] == load(recording.path).main_device().name == "gpu:0"


@pytest.mark.parametrize("name", ["typo", "xpu:1", "gpu:1"])
def test_a_device_that_the_file_lacks_gets_a_list_of_those_it_has(file, name):
    status, _, err = file(GROWING).run("replay", "--device", name)
    assert (status, err.endswith(f"has no device {name}: it has gpu:0\n")) == (1, True)


def test_the_request_that_ended_a_snapshot_is_played_under_a_limit(file):
    oom = {"action": "oom", "size": 6 * MIB, "device_free": 0}
    recording = file(snapshot([oom, entry("alloc", 0, 8), oom, entry("snapshot", 0, 0)]))
    assert recording.text("view").startswith("gpu:0 is out of memory: asked for 6.00 MiB\n")
    assert (recording.view()[0]["refused"], recording.replay()["peak_live"]) == (2, 8 * MIB)
    assert recording.replay("--memory-limit", "1GiB")["peak_live"] == 14 * MIB


def test_only_an_allocation_is_a_recovery_and_the_failed_request_is_played_at_its_moment(file):
    trace = [entry("alloc", 0, 8), entry("oom", 0, 6), *freed(0, 8), entry("segment_free", 0, 8)]
    assert file(snapshot(trace)).text("view").startswith("gpu:0 is out of memory")
    assert file(snapshot(trace)).replay("--memory-limit", "1GiB")["peak_live"] == 14 * MIB
    recovered = file(snapshot([*trace[:-1], entry("alloc", 0, 1)]))
    assert recovered.replay("--memory-limit", "1GiB")["peak_live"] == 8 * MIB


def test_no_saving_is_shown_against_an_allocator_that_failed_the_played_request(file):
    recording = file(snapshot([entry("alloc", 0, 8), entry("oom", 0, 90)], segment(0, 8, -12)))
    for pools in ("remap", "all"):
        text = recording.text("replay", "--memory-limit", "1GiB", "--pool", pools)
        assert ("PyTorch  out of memory" in text, "saved" in text) == (True, False)
    report = recording.replay("--memory-limit", "1GiB")
    assert (report["allocator_out_of_memory"], report["allocator_peak_reserved"]) == (True, None)
    assert "saved" in recording.text("replay")


def test_an_old_snapshot_with_no_trace_can_be_viewed_but_not_replayed(file):
    old = block(4, history=[{"addr": 0, "real_size": 3 * MIB, "frames": frames(("a.py", 1))}])
    for contents in ([segment(0, -2, old, 1)], snapshot([], segment(0, -2, old, 1))):
        assert file(contents).sites() == {("a.py", 1): 3, None: 1}
        assert "torch.cuda.memory._record_memory_history()" in file(contents).run("replay")[2]


@pytest.mark.parametrize(
    "outer",
    [
        [("/env/site-packages/einops/einops.py", 1), ("/home/a/mine.py", 7), ("/home/a/b.py", 2)],
        [("/usr/lib/python3.12/copy.py", 1), ("/env/site-packages/timm/resnet.py", 7)],
        [("/home/a/torch/train.py", 7), ("<frozen runpy>", 1)],
        [("<stdin>", 7)],
        [(r"C:\Python311\Lib\contextlib.py", 1), (r"C:\work\lib\train.py", 7)],
        [("c:/conda/envs/a/lib/json/decoder.py", 1), ("/home/a/lib/types.py", 7)],
        [(r"C:\env\Lib\site-packages\torch\x.py", 1), (r"C:\env\Lib\site-packages\timm\x.py", 7)],
        [(r"torch\nn\x.py", 1), (r"\\host\python\Lib\copy.py", 1), ("train.py", 7)],
    ],
)
def test_a_block_is_charged_to_the_innermost_line_of_the_user(file, outer):
    stack = frames(("??", 0), ("CUDACachingAllocator.cpp", 9), (TORCH, 125), *outer)
    (wanted,) = [place for place in outer if place[1] == 7]
    assert file(snapshot([entry("alloc", 0, 2, frames=stack)])).sites() == {wanted: 2}


def test_a_block_of_the_backward_pass_is_charged_to_its_node(file):
    name = "torch::autograd::generated::MmBackward0::apply(std::vector<at::Tensor>&&)"
    stack = [{"filename": "??", "line": 0, "name": name}]
    assert file(snapshot([entry("alloc", 0, 2, frames=stack)])).sites() == {("MmBackward0", 0): 2}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_snapshot_of_many_frames_of_any_protocol_keeps_its_times(file, protocol):
    trace = [entry("alloc", n, 1, time_us=10**15 + n, pool_id=(0, n)) for n in range(300)]
    device = load(file(pickle.dumps(snapshot(trace), protocol)).path).devices[0]
    assert (device.peak_bytes, device.peak_time) == (300 * MIB, 299_000)


def test_a_pickles_frame_may_end_within_a_pool_id(file):
    contents = pickle.dumps({**GROWING, "id": (0, 1)}, 2)
    split = contents.replace(b"K\0K\1\x86", b"K\0\x95\3\0\0\0\0\0\0\0K\1\x86")
    assert (split != contents, file(split).replay()["events"]) == (True, 3)


def test_a_pickle_runs_no_code(file, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in (2, 5):
        contents = pickle.dumps({"segments": [Payload()]}, protocol)
        assert "it names a class or a function" in file(contents).complaint()
    assert not (tmp_path / "made").exists()


def doubled(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (pickle.dumps(GROWING)[:-9], "is damaged or cut short"),
        (b"\x80\x04\x95\xff\xff\xff\xff\xff\xff\xff\x0f}.", "is damaged"),
        (b"\x80\x04}r\xff\xff\xff\x0f.", "an index in it is out of range"),
        (b"\x80\x04}N" + b"\x85" * 200_000 + b"Ns.", "the opcode TUPLE1"),
        (b"\x80\x04" + b"]" * 200_000 + b"a" * 199_999 + b".", "'device' is missing"),
        ({"segments": [], "device_traces": [[entry("alloc", 0, 1)] * 999] * 999}, "lists repeat"),
        ({"segments": [], "device_traces": [[entry("alloc", 0, 1)]] * 300}, "over 256 devices"),
        (pickle.dumps(snapshot([entry("alloc", 0, 1, size=doubled(80))])), "'size' is a list"),
        (snapshot([entry("alloc", 0, 1 << 30)]), "no device has a block of"),
        (snapshot([entry("alloc", 1 << 50, 1)]), "does not fit in 64 bits"),
        ({"weights": [1.5]}, "is not a memory snapshot of PyTorch"),
        (snapshot([]), "holds no allocations"),
        (pickle.dumps(GROWING, 0), "is a pickle of protocol 0 or 1"),
        (pickle.dumps([segment(0, 1)], 1), "is a pickle of protocol 0 or 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_hostile_pickle_gets_one_line(file, contents, complaint):
    assert complaint in file(contents).complaint()


def memory(time, mib, at, thread=1, name="[memory]", **more):
    details = {"Bytes": mib * MIB, "Addr": at, "Device Type": 0, "Device Id": -1}
    details |= {key.replace("_", " "): value for key, value in more.items()}
    return {"ph": "i", "name": name, "pid": 1, "tid": thread, "ts": time, "args": details}


def span(name, start, end, category="python_function", thread=1, **details):
    event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread}
    return {**event, "ts": start, "dur": end - start, "args": details}


def trace(*events):
    return json.dumps({"schemaVersion": 1, "traceEvents": events})


def test_a_profilers_allocations_are_charged_to_the_spans_around_them(file):
    contents = trace(
        *(memory(25.5, 1, 1), memory(45, 2, 2), memory(25, 4, 3, thread=2), memory(120, 8, 4)),
        *(memory(130, -1, 1), memory(140, 1, 1)),
        span("train.py(3): step", 0, 100),
        span("torch/nn/functional.py(9): relu", 10, 30, CallFrom="train.py:5"),
        span("aten::relu", 20, 29, "cpu_op"),
        span("copy.py(128): deepcopy", 40, 50),
        span("autograd::engine::evaluate_function: MmBackward0", 0, 50, "cpu_op", thread=2),
        span("aten::mm", 20, 30, "cpu_op", thread=2),
    )
    expected = {("train.py", 5): 1, ("train.py", 3): 2, ("MmBackward0", 0): 4, None: 8}
    assert file(contents).sites() == file(gzip.compress(contents.encode())).sites() == expected
    assert file(contents).replay()["allocator_peak_reserved"] is None


def test_a_gpus_totals_tell_what_was_live_before_the_profiler_and_what_was_reserved(file):
    def on_gpu(time, mib, at, allocated, reserved, **more):
        totals = {"Total_Allocated": allocated * MIB, "Total_Reserved": reserved * MIB}
        return memory(time, mib, at, Device_Type=1, Device_Id=1, **totals, **more)

    recording = file(
        trace(
            *(on_gpu(1, 10, 1, 110, 120), on_gpu(2, -30, 2, 80, 120), on_gpu(3, 40, 3, 120, 160)),
            *(on_gpu(4, 900, 0, 120, 130, name="[OutOfMemory]"), memory(5, 1, 1)),
        )
    )
    report = recording.replay()
    assert (report["device"], report["peak_live"]) == ("gpu:1", 120 * MIB)
    assert report["allocator_peak_reserved"] == 160 * MIB
    assert [device["refused"] for device in recording.view()] == [0, 1]


@pytest.mark.parametrize(
    "calls",
    [
        [(10, 1, 10), (10, 2, 520), (-10, 2, 510)],
        [(10, 1, 510), (40, 2, 420)],
        [(500, 1, 500), (-500, 1, 0), (10, 2, 300)],
    ],
    ids=["missed_allocation", "missed_free", "after_the_peak"],
)
def test_a_trace_whose_totals_contradict_its_events_is_unreliable(file, calls):
    gpu = {"Device_Type": 1, "Total_Reserved": 600 * MIB}
    events = [
        memory(time, mib, at, Total_Allocated=total * MIB, **gpu)
        for time, (mib, at, total) in enumerate(calls)
    ]
    assert "Total Allocated" in file(trace(*events)).contradiction()


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (trace(span("a.py(1): f", 0, 1)), "with profile_memory=True"),
        (trace(memory(1, 1, 1))[:-5], "is damaged or cut short"),
        (trace(memory(None, 1, 1)), "'ts' is not a time"),
        (gzip.compress(trace(memory(1, 1, 1)).encode())[:-9], "compressed, and damaged or cut"),
        (gzip.compress(bytes(MIB)) * 65, "is too large: it unpacks to more than 64.00 MiB"),
        (json.dumps([memory(1, 1, 1)], indent=1), "is a JSON array"),
    ],
    ids=["no_memory", "cut_short", "no_time", "cut_gzip", "gzip_bomb", "array"],
)
def test_a_bad_trace_gets_one_line(file, contents, complaint):
    assert complaint in file(contents).complaint()


def test_a_file_too_large_for_the_host_is_not_read(file):
    recording = file(b"")
    os.truncate(recording.path, 1 << 42)
    assert "is too large" in recording.complaint()


RMM = """\
Thread,Time,Action,Pointer,Size,Stream
7,23:59:59.000000,allocate,0x7f00,4194304,0
7,23:59:59.500000,allocate,(nil),0,0
8,23:59:59.400000,allocate failure,(nil),68719476736,0x2
8,23:59:59.600000,allocate failure,0x0,68719476736,0x2
7,23:59:59.700000,free,0x0,0,0
7,23:59:59.800000,free,0x1000,1048576,0
7,23:59:59.900000,free,0x7f00,4194304,0
7,00:00:01:000000,allocate,0x7f00,6291456,0
"""


@pytest.mark.parametrize(
    "contents",
    [
        RMM,
        ("Run 3\n\n" + RMM.replace(",", ";").replace("\n", "\r\n")).encode("utf-16"),
        RMM.replace("allocate failure", '"allocate failure"').replace(",", " ").rstrip(),
    ],
    ids=["as_written", "from_a_spreadsheet", "with_spaces"],
)
def test_an_rmm_log_is_read_with_its_failed_empty_and_unmatched_requests(file, contents):
    device = load(file(contents).path).devices[0]
    assert (device.calls() // [1, MIB]).tolist() == [[0, 1], [1, 4], [0, 0], [1, 0], [2, 6]]
    assert (device.times // 10**8).tolist() == [0, 0, 4, 6, 8, 9, 20, 20]
    (viewed,) = file(contents).view()
    assert (viewed["peak_live"], viewed["refused"], viewed["reserved"]) == (6 * MIB, 2, None)


def test_an_allocation_at_a_live_address_ends_the_block_that_was_there(file):
    assert file(RMM + "7,00:00:02.0,allocate,0x7f00,7340032,0\n").replay()["peak_live"] == 7 * MIB


MINDSPORE = """\
start_time_stamp,end_time_stamp,device_addr,stream_id,pool_type,size,actual_peak_memory,\
node_name,python_stack,
1,9223372036854775807,0x12c0,0,Pool,2097152,2097152,Default/Conv2D-op0,,
3,7,0x12e0,0,Pool,4194304,6291456,Add[1,2],File:run.py;Line:1;Function:<module>|File:net.py;\
Line:8;Function:construct|File:/env/site-packages/mindspore/nn/cell.py;Line:5;Function:run|,
-1,-1,0x12e0,0,,1048576,0,Mul,,
5,5,0x1320,0,Pool,8388608,15728640,,,
7,9,0x12e0,0,Pool,11534336,16777216,,,
8,9,0x9000,0,Pinned,512,512,,,
"""


def test_mindspores_blocks_are_read_with_its_own_peak_and_a_device_for_each_pool(file):
    report = file(MINDSPORE).replay()
    assert (report["device"], report["events"], report["peak_live"]) == ("Pool", 7, 14 * MIB)
    assert (report["allocator"], report["allocator_peak_reserved"]) == ("MindSpore", 16 * MIB)
    assert file(MINDSPORE.replace(str(2**63 - 1), "9.22337E+18")).replay()["events"] == 7
    assert file(MINDSPORE).replay("--device", "Pinned")["peak_live"] == 512
    sites = file(MINDSPORE.replace("Pinned", "Z")).sites()
    assert sites == {("Default/Conv2D-op0", 0): 2, ("net.py", 8): 4, None: 8}


def test_a_peak_of_mindspore_below_the_live_bytes_is_unreliable(file):
    rows = "start_time_stamp,end_time_stamp,size,actual_peak_memory\n1,2,4000,"
    assert "more is live than" in file(rows + "5").contradiction()
    assert file(rows + "4000").replay()["allocator_peak_reserved"] == 4000


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (RMM + "7,00:00:02.0,free,0x7f00,62", ", line 10: '7,00:00:02.0,free,0x7f00,62' is cut"),
        (RMM.replace("free", "\x1b[2J", 1), ", line 6: the action is '\\x1b[2J', not"),
        (RMM.replace("0x1000", "x"), ", line 7: 'x' is not a pointer"),
        (RMM.replace("1048576", "-1"), ", line 7: '-1' is not a whole number"),
        (RMM.replace("1048576", str(1 << 50)), ", line 7: no device has a block of"),
        (MINDSPORE.replace("7,9", "7,6"), ", line 6: the block ends at 6, before its start at 7"),
        (MINDSPORE.replace("7,9", "#REF!,9"), ", line 6: '#REF!' is not a whole number"),
        (MINDSPORE + "9,9,0,0,Pool,512,167", ", line 8: '9,9,0,0,Pool,512,167' is cut short"),
        (MINDSPORE.partition("\n")[0], " holds no allocations"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_named(file, contents, complaint):
    assert file(contents).complaint().startswith(complaint)


def test_our_csv_can_be_viewed_and_is_ours_whatever_its_title_says(file):
    recording = file("action pointer size\nop,id,bytes\nalloc,a,4096\nalloc,b,512\nfree,a\n")
    assert recording.text("view").startswith("4.50 KiB live at the peak; at the end 512 B live\n")
    report = recording.replay()
    assert (report["device"], report["allocator"], len(report["pools"])) == (None, None, 1)
    for title in ('[{"run": 3}]', "(dp0"):
        assert file(f"{title}\nop,id,bytes\nalloc,a,4096\n").replay()["peak_live"] == 4096
