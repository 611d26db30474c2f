"""examples/generate beside transformers, on the CPU. `make test-peers` runs these."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download

import devhal
from tiny_llama import REAL, load, logits, prompt, replies, write_checkpoint

QUESTIONS = ["Why is the sky blue?", "Count from one to forty in words, with commas. " * 4]


@pytest.fixture(scope="module", params=["tiny", "real"])
def case(request, tmp_path_factory):
    """A folder, its model in transformers, and prompts of which one ends past a cache block."""
    if request.param == "tiny":
        folder, prompts = (
            write_checkpoint(tmp_path_factory.mktemp("llama")),
            [prompt(5), prompt(290)],
        )
    else:
        folder = Path(snapshot_download(REAL, allow_patterns=["model*.safetensors", "*.json"]))
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    return (
        folder,
        transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
        prompts,
    )


@torch.inference_mode()
def their_logits(model, tokens):
    return model(torch.tensor([tokens])).logits[0].numpy()


def test_greedy_tokens_are_the_same_in_float32(case):
    folder, theirs, prompts = case
    for asked, answer in zip(
        prompts, replies(load(folder, devhal.cpu()), prompts, 40), strict=True
    ):
        assert answer == their_logits(theirs, asked + answer)[-41:-1].argmax(1).tolist()


@pytest.mark.parametrize(("dtype", "tolerance"), [(devhal.float32, 1e-4), (devhal.bfloat16, 0.05)])
def test_logits_are_within_a_share_of_the_largest(case, dtype, tolerance):
    folder, theirs, prompts = case
    expected = their_logits(theirs, prompts[1])
    error = np.abs(logits(load(folder, devhal.cpu(), dtype), prompts[1]) - expected).max()
    assert error < tolerance * np.abs(expected).max()
