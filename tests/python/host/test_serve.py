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

from support import ROOT, finish

REASON = "needs requirements/examples.txt"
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


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    """An environment whose compiler copies the kernels, which are built only once."""
    place = tmp_path_factory.mktemp("kernels")
    build = "import kernels, pathlib, sys; kernels.compile_kernels(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", build, place], cwd=EXAMPLE, check=True)
    (place / "cxx").write_text(f'while [ "$1" != -o ]; do shift; done; cp {place}/kernels.so "$2"')
    return {"CXX": f"sh {place}/cxx"}


def start(variables, *arguments):
    command, pipe = [sys.executable, EXAMPLE / "embed.py", *arguments], subprocess.PIPE
    return subprocess.Popen(
        command, env=os.environ | variables, stdout=pipe, stderr=pipe, text=True
    )


def test_random_weights_match_numpy_and_every_stage_is_timed(prebuilt):
    result = finish(start(prebuilt, "--batches", "2"))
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


@pytest.mark.parametrize("form", ["file", "old-names-in-float16", "shards-in-bfloat16"])
def test_a_checkpoint_embeds_text_as_bert_is_defined(form, folder, prebuilt):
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
    random = np.random.default_rng(1)
    # More batches than can be in flight. The longest requests are cut.
    requests = [random.integers(WORDS, size=n % 50 + 1) for n in range(230)]
    (folder / "text").write_text("".join(f"w{' w'.join(map(str, ids))}\n" for ids in requests))
    named = path if form == "file" else folder
    options = ["--text", folder / "text", "--output", folder / "out"]
    result = finish(start(prebuilt, named, *options))
    assert (result.returncode, result.stderr) == (0, "")
    assert "matches NumPy" in result.stdout
    expected = [by_definition(weights, ids[:POSITIONS]) for ids in requests]
    np.testing.assert_allclose(np.load(folder / "out"), expected, atol=2e-5)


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
def test_bad_input_gets_one_line_that_names_the_cause(words, folder, prebuilt):
    FAULTS[words](folder)
    result = finish(start(prebuilt, folder, "--text", folder / "text"))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert words in result.stderr


@pytest.mark.parametrize("name", ["text", "model.safetensors"])
def test_the_output_replaces_no_input(name, folder, prebuilt):
    before = (folder / name).read_bytes()
    result = finish(start(prebuilt, folder, "--text", folder / "text", "--output", folder / name))
    assert (result.returncode, (folder / name).read_bytes()) == (2, before)
    assert "is not a .npy file" in result.stderr


@pytest.mark.parametrize("victim", ["loader", "server"])
def test_neither_side_outlives_the_other(victim, folder, prebuilt):
    # A loader that opens this pipe as its tokenizer is held, in the middle of a job.
    (gate := folder / "tokenizer.json").unlink()
    os.mkfifo(gate)
    server = start(prebuilt, folder, "--text", folder / "text", "--loaders", "1")
    with open(gate, "w"):
        (loader,) = Path(f"/proc/{server.pid}/task/{server.pid}/children").read_text().split()
        os.kill(int(loader) if victim == "loader" else server.pid, signal.SIGKILL)
        result = finish(server)  # It returns when both have closed their output.
    assert result.returncode == (1 if victim == "loader" else -signal.SIGKILL)
    assert ("a loader process died" in result.stderr) == (victim == "loader")
