"""Chat with a Llama-family model. Given prompts, it answers them all at once instead."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import datetime
import os
import sys
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import NoReturn

import jinja2.sandbox
from llama_checkpoint import Checkpoint, read_json
from llama_engine import Engine
from llama_model import Model
from tokenizers import Tokenizer

import devhal

Messages = list[dict[str, str]]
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


class Text:
    """A checkpoint's tokenizer and chat template."""

    def __init__(self, folder: Path) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        except Exception as error:  # The library has no narrower class.
            raise ValueError(f"cannot read {folder / 'tokenizer.json'}: {error}") from None
        settings, template = folder / "tokenizer_config.json", folder / "chat_template.jinja"
        stated = read_json(settings) if settings.exists() else {}
        self.template = (
            template.read_text("utf-8") if template.exists() else stated.get("chat_template")
        )
        self.names = {
            key: value["content"] if isinstance(value, dict) else value
            for key, value in stated.items()
            if key.endswith("_token")
        }

    def encode(self, messages: Messages) -> list[int]:
        """A model with no template goes on with the text as it stands."""
        if not isinstance(self.template, str):
            return self._ids("".join(each["content"] for each in messages), True)

        def refuse(reason: str) -> NoReturn:
            raise jinja2.TemplateError(reason)

        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True
        )
        environment.globals.update(
            raise_exception=refuse, strftime_now=datetime.datetime.now().strftime
        )
        try:
            template = environment.from_string(self.template)
            text = template.render(self.names, messages=messages, add_generation_prompt=True)
        except jinja2.TemplateError as error:
            raise ValueError(f"the checkpoint's chat template fails: {error}") from None
        return self._ids(text, False)

    def _ids(self, text: str, marked: bool) -> list[int]:
        encoding = self.tokenizer.encode(
            text, add_special_tokens=marked, padding=None, truncation=None
        )
        return list(encoding.ids)

    async def reply(self, engine: Engine, messages: Messages, most: int) -> AsyncIterator[str]:
        pieces = self.tokenizer.decode_stream(skip_special_tokens=True)
        async with contextlib.aclosing(engine.generate(self.encode(messages), most)) as tokens:
            async for token in tokens:
                yield pieces.step(token) or ""


async def read_line() -> str:
    """On a thread that does not hold up the exit, while the engine may fall asleep."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[str]()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
            loop.call_soon_threadsafe(lines.put_nowait, typed.readline().decode(errors="replace"))

    print("> " if sys.stdin.isatty() else "", end="", flush=True)
    threading.Thread(target=read, daemon=True).start()
    return await lines.get()


async def converse(engine: Engine, text: Text, most: int) -> None:
    messages: Messages = []
    while line := await read_line():
        asked, reply = {"role": "user", "content": line.rstrip("\r\n")}, ""
        try:
            async for piece in text.reply(engine, [*messages, asked], most):
                print(piece.translate(CONTROLS), end="", flush=True)
                reply += piece
            print()
            messages += [asked, {"role": "assistant", "content": reply}]
        except (ValueError, devhal.OutOfMemoryError) as error:
            print(f"generate: {error}. The conversation starts again.", file=sys.stderr)
            messages = []


async def answer_all(engine: Engine, text: Text, prompts: list[str], most: int) -> int:
    async def answer(prompt: str) -> str:
        messages = [{"role": "user", "content": os.fsencode(prompt).decode(errors="replace")}]
        return "".join([piece async for piece in text.reply(engine, messages, most)])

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
    options = parser.parse_args()

    device, folder = devhal.Context(options.device), find_model(options.model)
    dtype = options.dtype or ("bfloat16" if device.device_type == "gpu" else "float32")
    model = Model(Checkpoint(folder), device, getattr(devhal, dtype), options.context)
    text = Text(folder)
    async with Engine(model, slots=min(max(len(options.prompts), 1), 8)) as engine:
        if options.prompts:
            return await answer_all(engine, text, options.prompts, options.tokens)
        await converse(engine, text, options.tokens)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main()))
    except (ValueError, FloatingPointError, devhal.DeviceError) as error:
        sys.exit(f"generate: {error}".translate(CONTROLS))
    except KeyboardInterrupt:
        sys.exit(130)
