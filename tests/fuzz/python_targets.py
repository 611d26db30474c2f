"""Fuzz targets for what is read in Python. Each is given a scratch folder, and returns a function
that feeds its parser and says whether the input was taken."""

import contextlib
import gzip
import io
import json
import pickle
import re
import struct
import unicodedata
import warnings

import numpy as np
from damage import Choices, damaged, damaged_bytes

import devhal
from devhal import _pickle, cli
from devhal.cli._allocation_csv import parse_events
from devhal.device_context.ascend.op_debug import aclinit_config


def check_message(message, subject):
    assert re.search(subject, message), f"the message is not about {subject}: {message!r:.300}"
    hidden = {unicodedata.category(each) for each in message} & {"Cc", "Cs", "Co", "Zl", "Zp"}
    assert not hidden, f"the message is not one printable line: {message!r:.300}"
    assert len(message) <= 4000, f"the message is too long: {message!r:.300}"


def accepts(call, errors, subject):
    try:
        call()
    except errors as error:
        check_message(str(error), subject)
        return False
    return True


def command(*arguments, subject):
    """Whether a subcommand succeeds. It prints sound output or one line of complaint."""
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(record=True) as warned,
    ):
        status = cli.main([str(argument) for argument in arguments])
    assert not warned, warned[0]
    assert out.getvalue().replace("\n", "").isprintable()
    if status != 0:
        assert status == 1
        check_message(err.getvalue().removesuffix("\n"), subject)
    elif "--json" in arguments:
        json.loads(out.getvalue(), parse_constant=int)  # Which refuses NaN and Infinity.
    return status == 0


def write_damaged(path, document, choices):
    contents = json.dumps(damaged(document, choices)).encode()
    path.write_bytes(damaged_bytes(contents, choices) if choices.below(8) == 7 else contents)


def aclinit(folder):
    config = {
        "max_opqueue_num": "300",
        "err_msg_mode": 0,
        "dump": {"dump_scene": "lite_exception:disable", "dump_path": str(folder)},
    }

    def feed(data):
        devhal.configure(max_opqueue_num=7)
        asked = damaged(config, Choices(data))
        taken = accepts(lambda: aclinit_config(asked), (TypeError, ValueError), "dump|max_|err_m")
        count = asked.get("max_opqueue_num", 7) if taken else 7
        expected = 20_000 if count in (None, "default") else int(count)
        assert devhal.op_cache_info().capacity == expected
        return taken

    return feed


def pickles(_folder):
    """The arguments that a pickle passes. Its opcodes are Python's own, and can run any code."""
    tensors = [devhal.Tensor(np.arange(6).reshape(2, 3)), devhal.ones(()), devhal.ones((0, 2))]
    seeds = [_pickle.reduce(tensor, 4)[1] for tensor in tensors]

    def feed(data):
        choices = Choices(data)
        fields = damaged([[*f] if type(f) is tuple else f for f in choices.one_of(seeds)], choices)
        if any(isinstance(f, str) and re.search(r"[:(]0*[1-9]", f) for f in fields[3:4]):
            return False  # Every id would open one more device.

        def load():
            tensor = _pickle.load(*fields)
            assert _pickle.reduce(tensor, 4)[1][-1] == fields[-1]
            assert pickle.loads(pickle.dumps(tensor)).shape == tensor.shape

        errors = (pickle.UnpicklingError, TypeError, ValueError)
        return accepts(load, errors, "pickl|^Tensor: |a device")

    return feed


def dumps(folder):
    devhal.configure(dump={"dump_scene": None, "dump_path": folder})
    stream, values = devhal.Stream(), devhal.Tensor([[1.0, np.nan], [np.inf, 4.0]])
    stream.launch(lambda *_: 1 / 0, reads=[values], writes=[devhal.ones(3, dtype=devhal.int8)])
    with contextlib.suppress(devhal.DeviceError):
        stream.synchronize()
    (dump,) = folder.iterdir()
    manifest = json.loads((dump / "dump.json").read_text())
    array = (dump / "input0.npy").read_bytes()

    def feed(data):
        choices = Choices(data)
        flags = choices.one_of([[], ["--json"]])
        contents = choices.one_of([array, damaged_bytes(array, choices)])
        (dump / "input0.npy").write_bytes(contents)
        write_damaged(dump / "dump.json", manifest, choices)
        assert command("dump", folder, *flags, subject="")
        return command("dump", dump, *flags, subject="dump.json")

    return feed


def snapshots(folder):
    kept = [devhal.empty(100)]
    seeds = [devhal.memory_snapshot()]
    for events in (100, 3):
        devhal.configure(memory_history=events)
        kept.append(devhal.empty(1 << 20))
        devhal.empty(1 << 21)
        devhal.empty_cache()
        with contextlib.suppress(devhal.OutOfMemoryError):
            devhal.empty(1 << 50)
        seeds.append(devhal.memory_snapshot())
    devhal.configure(memory_history=None)
    path = folder / "snapshot.json"

    def feed(data):
        choices = Choices(data)
        flags = choices.one_of([[], ["--json"]])
        write_damaged(path, choices.one_of(seeds), choices)
        viewed = command("view", path, *flags, subject=path.name)
        replayed = command("replay", path, "--simulate", *flags, subject=f"{path.name}|of memory")
        assert viewed or not replayed
        return viewed

    return feed


def allocations(folder):
    seeds = [
        b"op,id,bytes\nalloc,7,4096\nalloc,8,3000000\nfree,7,\nalloc,7,70000000000\n",
        b'\xef\xbb\xbfTitle\r\nbytes;ID;op\r\n"1,234,567";a;Alloc\r\n2.4576E+04;#1;alloc\r\n',
        b"# note\nalloc 1 4096.0\nalloc\t2 +12'345\nfree 1\n",
        b"sep=|\nop|id|bytes\nalloc|x|4\xc2\xa0096\nalloc|y|1.000\n",
        "alloc,1,512\nfree,1\n".encode("utf-16"),
    ]
    path = folder / "allocations.csv"

    def feed(data):
        choices = Choices(data)
        contents = choices.one_of(seeds)
        for _ in range(choices.below(4)):
            contents = damaged_bytes(contents, choices)
        path.write_bytes(contents)
        if not command("replay", path, "--simulate", "--json", subject=f"{path.name}|out of mem"):
            return False
        events = parse_events(contents, path.name)
        plain = "".join(
            f"alloc,{block},{size}\n" if size else f"free,{block}\n"
            for block, size in struct.iter_unpack("QQ", events)
        )
        for encoding in ("utf-8", "utf-16"):
            assert parse_events(plain.encode(encoding), path.name) == events
        return True

    return feed


def recordings(folder):
    """The files of PyTorch, RMM and MindSpore."""
    stack = [{"filename": "a.py", "line": 3, "name": "f"}]
    entries = [
        {"action": action, "addr": 1 << 40, "size": 2048, "time_us": 5, "frames": stack}
        for action in ("free_completed", "segment_unmap", "segment_map", "alloc", "oom")
    ]
    blocks = [{"size": 2048, "requested_size": 9, "state": "active_allocated", "frames": stack}] * 2
    segment = {"address": 1 << 40, "total_size": 4096, "segment_pool_id": (0, 1), "blocks": blocks}
    snapshot = {"segments": [segment], "device_traces": [entries]}
    call = {"Bytes": 512, "Addr": 64, "Device Type": 1, "Device Id": 0}
    call |= {"Total Allocated": 1024, "Total Reserved": 4096}
    span = {"ph": "X", "cat": "python_function", "name": "a.py(1): f", "tid": 1, "ts": 0, "dur": 9}
    events = [
        {"ph": "i", "name": "[memory]", "tid": 1, "ts": 1.5, "args": call},
        {"ph": "i", "name": "[memory]", "tid": 1, "ts": 2, "args": {**call, "Bytes": -512}},
        {**span, "args": {"CallFrom": "a.py:2"}},
    ]
    tables = [
        b"Thread,Time,Action,Pointer,Size,Stream\n1,09:00:00.01,allocate,0x100,4096,0\n"
        b"1,09:00:00.02,allocate failure,(nil),99,0\n1,09:00:00.03,free,0x200,512,0\n",
        b"start_time_stamp,end_time_stamp,pool_type,size,actual_peak_memory,python_stack,\n"
        b"1,9223372036854775807,A,512,512,File:a.py;Line:1;Function:f|,\n2,3,A,1024,2048,,\n",
    ]
    path = folder / "recording"

    def feed(data):
        choices = Choices(data)
        flags = choices.one_of([[], ["--json"]])
        match choices.below(3):
            case 0:
                contents = pickle.dumps(damaged(snapshot, choices), choices.one_of([4, 2]))
            case 1:
                contents = json.dumps(damaged({"traceEvents": events}, choices)).encode()
                contents = choices.one_of([contents, gzip.compress(contents, mtime=0)])
            case _:
                contents = damaged_bytes(choices.one_of(tables), choices)
        path.write_bytes(damaged_bytes(contents, choices) if choices.below(4) == 3 else contents)
        viewed = command("view", path, *flags, subject=path.name)
        replayed = command("replay", path, *flags, subject=f"{path.name}|of memory")
        assert viewed or not replayed
        return viewed

    return feed


TARGETS = {
    target.__name__: target
    for target in (aclinit, allocations, pickles, dumps, recordings, snapshots)
}
