"""The inference server of examples/serve, run as a user would run it."""

import json
import math
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, finish, run_python

pytestmark = pytest.mark.host

REASON = "needs pip install --group examples"
ml_dtypes = pytest.importorskip("ml_dtypes", reason=REASON)
safetensors = pytest.importorskip("safetensors.numpy", reason=REASON)
pytest.importorskip("tokenizers", reason=REASON)

EXAMPLE = ROOT / "examples/serve"
# No size is a multiple of a vector's lanes.
WIDTH, HEADS, INNER, LAYERS, POSITIONS, WORDS = 38, 2, 50, 2, 45, 30
CONFIG = {
    "model_type": "bert",
    "vocab_size": WORDS,
    "hidden_size": WIDTH,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "intermediate_size": INNER,
    "max_position_embeddings": POSITIONS,
    "layer_norm_eps": 0.01,
}
LAST = "encoder.layer.1.output.dense.weight"


def make_weights():
    shapes = {
        f"embeddings.{name}_embeddings.weight": (rows, WIDTH)
        for name, rows in [("word", WORDS), ("position", POSITIONS), ("token_type", 2)]
    }
    parts = {f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    parts |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
    parts |= {"intermediate.dense": (INNER, WIDTH), "output.dense": (WIDTH, INNER)}
    parts |= {"output.LayerNorm": (WIDTH,)}
    modules = {f"encoder.layer.{n}.{k}": v for n in range(LAYERS) for k, v in parts.items()}
    for name, shape in {"embeddings.LayerNorm": (WIDTH,), **modules}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    return {name: random.normal(0, 0.6, shape).astype(np.float32) for name, shape in shapes.items()}


def by_definition(weights, ids):
    """One request's embedding in float64, with none of the example's code."""
    w = {name: weight.astype(np.float64) for name, weight in weights.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
        return x * w[f"{name}.LayerNorm.weight"] + w[f"{name}.LayerNorm.bias"]

    rows = {"word": ids, "position": range(len(ids)), "token_type": [0]}
    x = norm(sum(w[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items()), "embeddings")
    for layer in (f"encoder.layer.{n}" for n in range(LAYERS)):
        parts = (linear(x, f"{layer}.attention.self.{name}") for name in ("query", "key", "value"))
        heads = []
        for q, k, v in zip(*(np.hsplit(part, HEADS) for part in parts), strict=True):
            scores = np.exp(q @ k.T / math.sqrt(WIDTH / HEADS))
            heads.append(scores / scores.sum(1, keepdims=True) @ v)
        y = linear(np.hstack(heads), f"{layer}.attention.output.dense")
        x = norm(x + y, f"{layer}.attention.output")
        y = linear(x, f"{layer}.intermediate.dense")
        y *= (1 + np.vectorize(math.erf)(y / math.sqrt(2))) / 2
        x = norm(x + linear(y, f"{layer}.output.dense"), f"{layer}.output")
    return x.mean(0) / np.linalg.norm(x.mean(0))


def write_config(folder, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))


def write_weights(folder, changes):
    weights = {k: v for k, v in (make_weights() | changes).items() if v is not None}
    safetensors.save_file(weights, folder / "model.safetensors")


def write_tokenizer(folder, vocabulary):
    # It pads, as some published ones do. The server must not.
    padding = {"strategy": {"Fixed": 20}, "direction": "Right", "pad_to_multiple_of": None}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "padding": padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "w0"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


@pytest.fixture
def folder(tmp_path):
    write_config(tmp_path)
    write_weights(tmp_path, {})
    write_tokenizer(tmp_path, {f"w{number}": number for number in range(WORDS)})
    (tmp_path / "text").write_text("w1 w2\n")
    return tmp_path


def start(*arguments, runner=()):
    command, pipe = [sys.executable, *runner, EXAMPLE / "embed.py", *arguments], subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True)


def run_checked(code):
    """Runs code beside the example's modules, with every index of a portable body checked."""
    imports = f"""
import devhal, numpy as np, pytest
from encoder import Encoder
from model import Config, random_weight
from traffic import Batch, fork_workers, pack
config = Config({WORDS}, {WIDTH}, {LAYERS}, {HEADS}, {INNER}, 150)
"""
    run_python(code, imports=imports, PYTHONPATH=str(EXAMPLE), DEVHAL_HAZARDS="check")


def test_random_weights_match_numpy_and_every_stage_is_timed():
    result = finish(start("--batches", "2"))
    assert (result.returncode, result.stderr) == (0, "")
    assert "matches NumPy" in result.stdout
    times = {
        (a, b): float(t)
        for a, b, t in re.findall(r"^(.{10}) (\S+) +([\d.]+)$", result.stdout, re.M)
    }
    computed = ("embed", "attention", "feed-forward", "pool")
    stages = [("loaders", "load"), ("copy", "copy")]
    stages += [(f"compute {n}", stage) for n in (0, 1) for stage in computed]
    assert [(place.strip(), stage) for place, stage in times] == stages
    assert times["compute 1 ", "feed-forward"] > 0


@pytest.mark.parametrize(
    "form", ["file", "old-names-in-float16", "shards-in-bfloat16", "stale-shard"]
)
def test_a_checkpoint_embeds_text_as_bert_is_defined(form, folder):
    weights, path = make_weights(), folder / "model.safetensors"
    if form == "old-names-in-float16":
        weights = {name: weight.astype(np.float16) for name, weight in weights.items()}
        old = {
            "bert." + k.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): v
            for k, v in weights.items()
        }
        safetensors.save_file(old | {"cls.predictions.bias": np.ones(3)}, path)
    elif form == "shards-in-bfloat16":
        path.unlink()
        weights = {name: weight.astype(ml_dtypes.bfloat16) for name, weight in weights.items()}
        for n in (0, 1):
            safetensors.save_file(dict([*weights.items()][n::2]), folder / f"part-{n}.safetensors")
    elif form == "stale-shard":
        listed = path.rename(folder / "part-1.safetensors")
        index = {"weight_map": dict.fromkeys(weights, listed.name)}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        stale = {name: -weight for name, weight in weights.items()}
        safetensors.save_file(stale, folder / "part-2.safetensors")
    random = np.random.default_rng(1)
    # More batches than can be in flight. The longest requests are cut.
    requests = [random.integers(WORDS, size=n % 50 + 1) for n in range(230)]
    (folder / "text").write_text("".join(f"w{' w'.join(map(str, ids))}\n" for ids in requests))
    named = path if form == "file" else folder
    options = ["--text", folder / "text", "--output", folder / "out"]
    result = finish(start(named, *options))
    assert (result.returncode, result.stderr) == (0, "")
    assert "matches NumPy" in result.stdout
    expected = [by_definition(weights, ids[:POSITIONS]) for ids in requests]
    np.testing.assert_allclose(np.load(folder / "out"), expected, atol=2e-5)


def test_the_checker_finds_no_race_and_no_stray_index(folder):
    result = finish(start(folder, "--batches", "8", runner=["-m", "devhal", "run", "--check"]))
    assert (result.returncode, result.stderr) == (0, "")
    assert "matches NumPy" in result.stdout


def test_both_bodies_of_attention_match_numpy_from_no_tokens_to_several_blocks_of_keys():
    run_checked("""
        import bert_kernels
        from reference import NumpyEncoder

        encoders = [Encoder(config, random_weight)]
        bert_kernels.Kernel = lambda *parts, cpu, header: devhal.Kernel(*parts, header=header)
        encoders.append(Encoder(config, random_weight))
        for lengths in ([0], [1, 0, 7, 63, 64, 65, 150]):
            batch = pack([np.arange(length) * 7 % config.vocab_size for length in lengths])
            expected = NumpyEncoder(config, random_weight)(batch) if sum(lengths) else 0
            for encoder in encoders:
                found = encoder(*map(devhal.Tensor, batch), lambda stage: None).asnumpy()
                np.testing.assert_allclose(found, expected, atol=2e-6)
    """)


def test_the_server_refuses_a_batch_that_the_model_has_no_rows_for():
    run_checked("""
        from functools import partial
        from server import Server

        three = np.zeros(3, np.int32)
        faults = [
            ("no token 30, only 0 to 29", pack([[1], [2, 30]])),
            ("no token -1", pack([[-1]])),
            ("has 151 tokens, but the model takes at most 150", pack([[1], [1] * 151])),
        ]
        for starts in ([], [0, 4], [-1, 3], [0, 9, 3]):
            faults.append(("must rise from 0 to 3", Batch(three, np.array(starts, np.int32))))
        with fork_workers(1) as loaders:
            server = Server(Encoder(config, random_weight), loaders)
            for words, batch in faults:
                with pytest.raises(ValueError, match=words):
                    list(server.serve([partial(Batch, *batch)]))
    """)


def test_a_bad_request_that_reaches_the_encoder_gives_nan_and_spares_the_others():
    run_checked("""
        batch = pack([[1, 30], [-1], [1, 29], [1] * 151])
        found = Encoder(config, random_weight)(*map(devhal.Tensor, batch), lambda stage: None)
        assert np.isnan(found.asnumpy()).mean(1).tolist() == [1, 1, 0, 1]
    """)


def test_an_unknown_device_gets_one_line():
    result = finish(start("--device", "abacus"))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "'abacus' is not a device" in result.stderr


def truncate(folder):
    os.truncate(path := folder / "model.safetensors", path.stat().st_size - 1)


FAULTS = {
    "not a whole safetensors file": truncate,
    "has no .safetensors file": lambda f: (f / "model.safetensors").unlink(),
    "cannot read the model's sizes": lambda f: (f / "config.json").unlink(),
    "while decoding a JSON array": lambda f: (f / "config.json").write_text("[" * 200_000),
    "model_type is 'gpt2'": lambda f: write_config(f, model_type="gpt2"),
    "hidden_size must be a positive int": lambda f: write_config(f, hidden_size="38"),
    "does not divide": lambda f: write_config(f, num_attention_heads=5),
    "has more layers": lambda f: write_config(f, num_hidden_layers=1),
    "(50, 38), but config.json calls for (51, 38)": lambda f: write_config(f, intermediate_size=51),
    f"lacks {LAST}": lambda f: write_weights(f, {LAST: None}),
    "is I8": lambda f: write_weights(f, {LAST: np.ones((WIDTH, INNER), np.int8)}),
    "not finite": lambda f: write_weights(f, {LAST: np.full((WIDTH, INNER), 1e300)}),
    "cannot read a tokenizer": lambda f: (f / "tokenizer.json").write_text("{"),
    "has no token 30": lambda f: write_tokenizer(f, {"w0": 0, "w1": WORDS}),
    "as UTF-8 text": lambda f: (f / "text").write_bytes(b"\xff"),
}


@pytest.mark.parametrize("words", FAULTS)
def test_bad_input_gets_one_line_that_names_the_cause(words, folder):
    FAULTS[words](folder)
    result = finish(start(folder, "--text", folder / "text"))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert words in result.stderr


@pytest.mark.parametrize("name", ["text", "model.safetensors"])
def test_the_output_replaces_no_input(name, folder):
    before = (folder / name).read_bytes()
    result = finish(start(folder, "--text", folder / "text", "--output", folder / name))
    assert (result.returncode, (folder / name).read_bytes()) == (2, before)
    assert "is not a .npy file" in result.stderr


@pytest.mark.parametrize("victim", ["loader", "server"])
def test_neither_side_outlives_the_other(victim, folder):
    # A loader that opens this pipe as its tokenizer is held, in the middle of a job.
    (gate := folder / "tokenizer.json").unlink()
    os.mkfifo(gate)
    server = start(folder, "--text", folder / "text", "--loaders", "1")
    with open(gate, "w"):
        (loader,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        os.kill(int(loader) if victim == "loader" else server.pid, signal.SIGKILL)
        result = finish(server)  # It returns when both have closed their output.
    assert result.returncode == (1 if victim == "loader" else -signal.SIGKILL)
    assert ("a loader process died" in result.stderr) == (victim == "loader")
