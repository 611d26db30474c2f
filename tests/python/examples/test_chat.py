"""examples/generate as a user runs it, and what only the host can show of its engine."""

import asyncio
import json
import subprocess
import sys

import pytest

import devhal
from support import ROOT, run_python

pytest.importorskip("safetensors", reason="needs pip install --group examples")
pytest.importorskip("jinja2", reason="needs pip install --group examples")
pytest.importorskip("tokenizers", reason="needs pip install --group examples")
from llama_engine import Engine
from llama_text import Text

from tiny_llama import WORDS, load, prompt, replies, write_checkpoint

pytestmark = pytest.mark.host

CHAT = ROOT / "examples/generate/chat.py"


def chat(*arguments, before=(), typed=""):
    command = [sys.executable, *before, CHAT, *arguments]
    return subprocess.run(list(map(str, command)), input=typed, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path):
    model = {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(WORDS)}, "unk_token": "w0"}
    words = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    (tmp_path / "tokenizer.json").write_text(json.dumps(words | {"added_tokens": []}))
    return write_checkpoint(tmp_path)


def test_the_real_model_remembers_a_conversation():
    result = chat("--tokens=24", typed="My name is Zorba.\nWhat is my name?\n")
    assert (result.returncode, result.stderr) == (0, "")
    assert "Zorba" in result.stdout.splitlines()[-1]


def test_the_checker_finds_nothing(folder):
    arguments = ["--model", folder, "--tokens=70", "w1 w2 w3", "w4"]
    result = chat(*arguments, before=["-m", "devhal", "run", "--check"])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == chat(*arguments).stdout != ""


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "gpt2"}, "model_type is 'gpt2', but only"),
        ({"intermediate_size": 51}, "but config.json calls for (51, 44)"),
        ({"num_hidden_layers": 1}, "more layers than"),
        ({"max_position_embeddings": 2}, "the prompt has 2 tokens"),
        (None, "is not a whole safetensors file"),
    ],
)
def test_a_fault_gets_one_line(folder, changes, message):
    file = write_checkpoint(folder, **changes or {}) / "model.safetensors"
    if changes is None:
        file.write_bytes(file.read_bytes()[:-1])
    result = chat("--model", folder, "w1 w2")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_only_the_shards_of_the_index_are_read(folder):
    expected = replies(load(folder, devhal.cpu()), [[1]], 2)
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    (folder / "model-2.safetensors").write_text("stale")
    index = folder / "model.safetensors.index.json"
    index.write_text('{"weight_map": {"a": "model-1.safetensors"}}')
    assert replies(load(folder, devhal.cpu()), [[1]], 2) == expected
    index.write_text('{"weight_map": {"a": "model-3.safetensors"}}')
    with pytest.raises(ValueError, match="has no model-3.safetensors"):
        load(folder, devhal.cpu())


def test_templates_are_read_as_transformers_saves_them(folder):
    source = """{% if tools is none %}w1 {% endif %}{% for each in messages %}{% generation %}
        {{ each.content }} {% endgeneration %}{% break %}{% endfor %}
        {{ 'w4' if '\u00e9' | tojson(ensure_ascii=False) | length == 3 }}"""
    messages = [{"content": "w2"}, {"content": "w3"}]
    stated = {"chat_template": [{"name": "default", "template": source}], "pad_token": {}}
    (folder / "tokenizer_config.json").write_text(json.dumps(stated))
    assert Text(folder).encode(messages) == [1, 2, 4]
    (folder / "chat_template.jinja").write_text(source, "utf-8-sig", newline="\r\n")
    assert Text(folder).encode(messages) == [1, 2, 4]
    (folder / "chat_template.jinja").write_text("{{ messages[0].content + 1 }}")
    with pytest.raises(ValueError, match="chat template fails"):
        Text(folder).encode(messages)


@pytest.mark.parametrize(("redirection", "lines"), [("w1 | true", 0), ("0>/dev/null", 1)])
def test_a_broken_stream_gets_no_traceback(folder, redirection, lines):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, CHAT, "--model", folder]
    assert subprocess.run(command, capture_output=True).stderr.count(b"\n") == lines


def test_only_misaligned_weights_are_copied(folder, tmp_path_factory):
    mapped = load(folder, devhal.cpu())
    copied = load(write_checkpoint(tmp_path_factory.mktemp("odd"), padding=1), devhal.cpu())
    held = [each.memory.memory_stats()["total_allocated_memory"] for each in (mapped, copied)]
    assert held[0] <= 512 < 40_000 < held[1]
    assert replies(mapped, [prompt(300)], 3) == replies(copied, [prompt(300)], 3)


def test_a_reply_ends_at_a_stop_token_or_with_the_context(folder):
    model = load(folder, devhal.cpu())
    (answer,) = replies(model, [prompt(390)], 99)
    assert len(answer) == 10

    async def main():
        async with Engine(model) as engine:
            return [token async for token in engine.generate(prompt(390), 99, {answer[3]})]

    assert asyncio.run(main()) == answer[: answer.index(answer[3])]


def test_under_a_limit_requests_wait_or_fail_alone():
    """A block of the real model's cache is 2.8 MiB, and the limit leaves room for a few."""
    program = f"""
        import sys
        sys.path += {[str(CHAT.parent), str(ROOT / "tests/python")]}
        import asyncio, chat
        from tiny_llama import REAL, Engine, load, reply
        async def main():
            async with Engine(load(chat.find_model(REAL), devhal.cpu()), 4) as engine:
                expected = await reply(engine, [5, 6], 4)
                devhal.configure(memory_limit=devhal.memory_reserved() + 6 * 2**20)
                asked = [reply(engine, tokens, 4) for tokens in ([5, 6], [7] * 390, *[[5, 6]] * 4)]
                for answer in await asyncio.gather(*asked, return_exceptions=True):
                    print(answer == expected or type(answer).__name__)
        asyncio.run(main())
    """
    assert run_python(program).split() == ["True", "OutOfMemoryError", *["True"] * 4]
