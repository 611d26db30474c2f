"""The engine of examples/generate on the test device. tests/peers checks the CPU's results."""

import asyncio

import numpy as np
import pytest

import devhal
from support import DEVICE, PAGES_MOVE

pytest.importorskip("safetensors", reason="needs pip install --group examples")
from llama_engine import Engine

from tiny_llama import load, logits, prompt, replies, reply, write_checkpoint


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="module")
def model(folder):
    return load(folder, DEVICE)


def test_requests_together_get_the_likeliest_tokens_of_one_pass_on_the_cpu(folder, model):
    prompts = [prompt(length, seed=length) for length in (62, 1, 3)]
    reference = load(folder, devhal.cpu())
    for asked, answer in zip(prompts, replies(model, prompts, 5), strict=True):
        scores = logits(reference, asked + answer)[len(asked) - 1 : -1]
        assert answer == scores.argmax(1).tolist()
        assert len(answer) == 5


def test_bfloat16_logits_are_within_the_tolerance(folder):
    exact = logits(load(folder, devhal.cpu()), prompt(6))
    rounded = logits(load(folder, DEVICE, devhal.bfloat16), prompt(6))
    assert 0 < np.abs(rounded - exact).max() < 0.05 * np.abs(exact).max()


def test_a_cancelled_request_leaves_its_slot_and_an_idle_engine_sleeps(model):
    async def main():
        async with Engine(model, slots=1, idle_seconds=0) as engine:
            expected = await reply(engine, prompt(2), 3)
            endless = engine.generate(prompt(3, seed=1), 390, set())
            await anext(endless)
            await endless.aclose()
            while PAGES_MOVE and not engine.memory.is_asleep:
                await asyncio.sleep(0)
            assert await reply(engine, prompt(2), 3) == expected

    asyncio.run(main())


@pytest.mark.parametrize(
    ("tokens", "message"),
    [([], "has 0 tokens"), ([1] * 400, "room for 1 to 399"), ([61], "no token 61")],
)
def test_a_bad_prompt_is_refused(model, tokens, message):
    with pytest.raises(ValueError, match=message):
        replies(model, [tokens], 1, slots=1)


@pytest.mark.parametrize("arguments", [([1], 2.5), ([1.5], 2), ([1], 2, 7)])
def test_an_argument_of_the_wrong_type_fails_its_own_request(model, arguments):
    async def main():
        async with Engine(model, slots=1) as engine:
            with pytest.raises(TypeError):
                await anext(engine.generate(*arguments))
            assert len(await reply(engine, [1], 1)) == 1

    asyncio.run(main())


@pytest.mark.parametrize("turns", range(4))
def test_an_engine_stops_whenever_its_block_ends(model, turns):
    async def main():
        async with Engine(model, slots=1) as engine:
            request = asyncio.create_task(reply(engine, [1], 390))
            for _ in range(turns):
                await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="the engine"):
            await request

    asyncio.run(main())


def test_a_second_engine_finds_the_weights_asleep_and_wakes_them(model):
    expected = replies(model, [prompt(2)], 2, slots=1)
    if PAGES_MOVE:
        model.memory.sleep(keep=True)
    assert replies(model, [prompt(2)], 2, slots=1) == expected
