"""PyTorch's CPU tensors in the pool. `make test-peers` runs these."""

import json
import re
import subprocess
import sys
import textwrap

import pytest

from support import PATIENCE, ROOT, run_python

TRAINING = """
import hashlib, torch
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
model = nn.Sequential(nn.Conv1d(16, 16, 3, padding=1), nn.BatchNorm1d(16), layer, nn.GRU(64, 8))
for batch in (3, 9, 5):
    model(torch.randn(batch, 16, 64))[0].square().mean().backward()
    for weight in model.parameters():
        weight.data -= 0.1 * weight.grad
weights = b"".join(each.detach().numpy().tobytes() for each in model.parameters())
print(hashlib.sha256(weights).hexdigest())
"""


def python(tmp_path, program, *options):
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    command = [sys.executable, *options, "program.py"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)


def in_pool(tmp_path, program, *options):
    return python(tmp_path, program, "-m", "devhal", "run", "--torch", *options)


def test_training_gives_the_same_bits_and_a_snapshot_has_only_the_users_lines(tmp_path):
    plain, pooled = python(tmp_path, TRAINING), in_pool(tmp_path, TRAINING, "--snapshot=m.json")
    assert (plain.returncode, len(plain.stdout)) == (0, 65)
    assert pooled.stdout == plain.stdout
    snapshot = json.loads((tmp_path / "m.json").read_text())
    held = snapshot["devices"][0]["history"]["peak"]["sites"]
    sites = [snapshot["sites"][share["site"]] for share in held]
    assert {(site["file"], site["line"]) for site in sites if site["line"]} == {
        (str(tmp_path / "program.py"), line) for line in (6, 7, 9)
    }
    assert sites[0]["line"] == 9


def test_every_way_to_a_storage_leads_to_the_pool_and_earlier_tensors_go_on_working(tmp_path):
    run_python(
        f"""
        import copy, pickle, pytest, torch
        earlier, growing = torch.arange(4096.0), torch.ones(1)
        opaque = torch.ones(4096).to_mkldnn()
        devhal.install_allocator("torch")
        torch.save(earlier, "{tmp_path}/saved.pt")
        for make in (
            earlier.clone,
            lambda: copy.deepcopy(earlier),
            lambda: pickle.loads(pickle.dumps(earlier)),
            lambda: torch.load("{tmp_path}/saved.pt"),
            lambda: torch._lazy_clone(earlier).add_(0),
            earlier.to_mkldnn,
        ):
            made = make()
            assert devhal.memory_allocated() == 16384
            assert torch.equal(made.to_dense(), earlier)
            del made
        del opaque
        assert growing.resize_(4096)[0] == 1 and devhal.memory_allocated() == 16384
        assert growing.share_memory_()[0] == 1 and devhal.memory_allocated() == 0

        with torch.profiler.profile(profile_memory=True) as profile:
            torch.empty(1 << 20)
        usage = {{each.key: each.self_cpu_memory_usage for each in profile.key_averages()}}
        assert (usage["aten::empty"], usage["[memory]"]) == (4 << 20, -4 << 20)

        devhal.configure(memory_limit="64MiB")
        with pytest.raises(torch.cuda.OutOfMemoryError, match="The limit is 64.00 MiB"):
            [torch.ones(1 << 20) for _ in range(17)]
        assert len([torch.ones(1 << 20) for _ in range(16)]) == 16
    """,
        KINETO_LOG_LEVEL="6",
        PYTHONWARNINGS="ignore",
    )


def test_loaders_work_under_every_start_method(tmp_path):
    program = """
        import devhal, torch
        from torch.utils.data import DataLoader, TensorDataset

        if __name__ == "__main__":
            rows = torch.arange(64 * 1024.0).reshape(64, -1)
            assert devhal.memory_allocated() >= rows.nbytes
            for method in ("fork", "spawn", "forkserver"):
                options = dict(num_workers=1, multiprocessing_context=method)
                loader = DataLoader(TensorDataset(rows), 8, **options)
                print(torch.equal(torch.cat([batch for (batch,) in loader]), rows))
    """
    ended = in_pool(tmp_path, program)
    assert (ended.returncode, ended.stdout) == (0, "True\n" * 3), ended.stderr


def test_a_compiled_function_runs_in_the_pool():
    """Inductor's own backend would take a minute to compile."""
    run_python(
        """
        devhal.install_allocator("torch")
        import torch
        devhal.configure(memory_history=True)
        x = torch.arange(4096.0, requires_grad=True)
        y = torch.compile(lambda x: x * 2 + 1, backend="aot_eager")(x)
        y.sum().backward()
        snapshot = devhal.memory_snapshot()
        sites = [snapshot["sites"][block["site"]] for block in snapshot["devices"][0]["blocks"]]
        assert {site["file"] for site in sites} == {"<string>"}
        assert (y[5], x.grad[5], devhal.memory_allocated()) == (11, 2, 3 * 16384)
    """,
        PYTHONWARNINGS="ignore",
    )


EXAMPLE = re.compile(r"^```python torch\n(.*?)^```\n\n```text\n(.*?)^```\n", re.S | re.M)


@pytest.mark.parametrize(
    ("source", "printed"), EXAMPLE.findall((ROOT / "docs/guides/frameworks.md").read_text())
)
def test_the_manuals_example_runs(source, printed):
    assert run_python(source) == printed.strip()


def test_a_model_reads_zeros_while_it_sleeps_and_afterwards_unless_it_was_kept():
    run_python("""
        import pytest
        devhal.install_allocator("torch")
        import torch

        with devhal.use_mem_pool(devhal.MemPool(name="model")) as pool:
            model = torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.Linear(2048, 4))
        x = torch.ones(2048)
        expected, weights = model(x).tolist(), list(model.parameters())
        assert pool.memory_stats()["total_allocated_memory"] >= sum(w.nbytes for w in weights)
        shared = devhal.from_dlpack(weights[0].detach())
        reserved = devhal.memory_reserved()
        pool.sleep(keep=True)
        assert reserved - devhal.memory_reserved() >= 16 * 2**20
        with pytest.raises(devhal.DeviceError, match="'model' is asleep"):
            shared + 1
        assert not any(w.any() for w in weights) and x.all()
        with pytest.raises(torch.OutOfMemoryError, match="is asleep"), devhal.use_mem_pool(pool):
            torch.ones(3)
        pool.wake()
        assert model(x).tolist() == expected
        pool.sleep()
        pool.wake()
        assert model(x).tolist() == [0] * 4
        weights[0].data.fill_(2)
        assert shared[0][0].item() == 2
    """)
