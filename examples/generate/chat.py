"""Chat with a Llama-family model. Given prompts, it answers them all at once instead."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import io
import os
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from llama_checkpoint import Checkpoint
from llama_engine import Engine
from llama_model import Model
from llama_text import Messages, Text
from tokenizers.decoders import DecodeStream

import devhal

# A terminal would obey these, so a reply shows them as text.
CONTROLS = {n: f"\\x{n:02x}" for n in [*range(32), *range(127, 160)] if chr(n) not in "\n\t"}


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        return Path(
            snapshot_download(name, allow_patterns=["model*.safetensors", "*.json", "*.jinja"])
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name!r} is no folder, and the hub does not give it: {reason}") from None


async def reply_to(messages: Messages, engine: Engine, text: Text, most: int) -> AsyncIterator[str]:
    pieces = DecodeStream(skip_special_tokens=True)
    async with contextlib.aclosing(engine.generate(text.encode(messages), most)) as tokens:
        async for token in tokens:
            yield pieces.step(text.tokenizer, token) or ""


async def read_line() -> str:
    """On another thread, so that the engine may fall asleep meanwhile."""

    def read() -> str:
        with open(0, "rb", buffering=0, closefd=False) as typed:
            return typed.readline().decode(errors="replace")

    print("> " if os.isatty(0) else "", end="", flush=True)
    return await asyncio.to_thread(read)


async def converse(engine: Engine, text: Text, most: int) -> int:
    messages: Messages = []
    status = 0
    while line := await read_line():
        asked, reply = {"role": "user", "content": line.rstrip("\r\n")}, ""
        try:
            async for piece in reply_to([*messages, asked], engine, text, most):
                print(piece.translate(CONTROLS), end="", flush=True)
                reply += piece
            print()
            messages += [asked, {"role": "assistant", "content": reply}]
        except (ValueError, devhal.OutOfMemoryError) as error:
            print(f"generate: {error}. The conversation starts again.", file=sys.stderr)
            messages, status = [], 1
    return status


async def answer_all(engine: Engine, text: Text, prompts: list[str], most: int) -> int:
    async def answer(prompt: str) -> str:
        messages = [{"role": "user", "content": os.fsencode(prompt).decode(errors="replace")}]
        return "".join([piece async for piece in reply_to(messages, engine, text, most)])

    replies = await asyncio.gather(*map(answer, prompts), return_exceptions=True)
    for number, reply in enumerate(replies, 1):
        if isinstance(reply, str):
            print(reply.translate(CONTROLS))
        else:
            print(f"generate: prompt {number}: {reply}", file=sys.stderr)
    return int(not all(isinstance(reply, str) for reply in replies))


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


async def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder"
    )
    parser.add_argument("--device", default="cpu", help="cpu, opencl, gpu:1, ...")
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16"],
        help="of activations: bfloat16 on a GPU, else float32",
    )
    parser.add_argument("--tokens", type=count, default=256, help="the most in a reply")
    parser.add_argument("--context", type=count, default=4096, help="the most in a conversation")
    options = parser.parse_intermixed_args()

    device, folder = devhal.Context(options.device), find_model(options.model)
    dtype = options.dtype or ("bfloat16" if device.device_type == "gpu" else "float32")
    model = Model(Checkpoint(folder), device, getattr(devhal, dtype), options.context)
    text = Text(folder)
    async with Engine(model, slots=min(max(len(options.prompts), 1), 8)) as engine:
        if options.prompts:
            return await answer_all(engine, text, options.prompts, options.tokens)
        return await converse(engine, text, options.tokens)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # It has nothing to save.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        sys.exit(asyncio.run(main()))
    except BrokenPipeError:
        os._exit(1)
    except (OSError, ValueError, FloatingPointError, devhal.DeviceError) as error:
        sys.exit(f"generate: {error}".translate(CONTROLS))
