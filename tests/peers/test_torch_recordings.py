"""`devhal view` and `devhal replay` on what PyTorch's profiler really writes."""

import json
import subprocess
import sys

import pytest
import torch

MIB = 1 << 20


def report(command, path):
    return json.loads(
        subprocess.check_output([sys.executable, "-m", "devhal", command, path, "--json"])
    )


def work():
    first = torch.ones(MIB)
    return torch.nn.functional.relu(first)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("with_stack", [False, True])
def test_a_trace_gives_the_peak_and_who_allocated_it(tmp_path, with_stack):
    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path), use_gzip=with_stack)
    with torch.profiler.profile(profile_memory=True, with_stack=with_stack, on_trace_ready=handler):
        work()
        work()
    (path,) = tmp_path.iterdir()
    replayed = report("replay", path)
    assert (replayed["device"], replayed["events"], replayed["peak_live"]) == ("cpu:0", 8, 8 * MIB)
    (device,) = report("view", path)["devices"]
    sites = {
        (s["site"]["file"].split("/")[-1], s["site"]["function"]) for s in device["peak_sites"]
    }
    by_operator = {("aten::ones", ""), ("aten::relu", "")}
    assert sites == ({("test_torch_recordings.py", "work")} if with_stack else by_operator)
