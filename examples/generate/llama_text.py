"""Turns a conversation into tokens, by a checkpoint's tokenizer and chat template."""

from __future__ import annotations

import datetime
import functools
import json
from pathlib import Path
from typing import NoReturn

import jinja2.ext
import jinja2.sandbox
from llama_checkpoint import read_json
from tokenizers import Tokenizer

Messages = list[dict[str, str]]


def refuse(reason: str) -> NoReturn:
    raise jinja2.TemplateError(reason)


class Generation(jinja2.ext.Extension):
    """The tag marks a part of a template for training, and means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: jinja2.parser.Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def read_template(folder: Path) -> jinja2.Template | None:
    """With the names and filters that transformers gives to templates."""
    settings, file = folder / "tokenizer_config.json", folder / "chat_template.jinja"
    stated = read_json(settings) if settings.exists() else {}
    source = file.read_text("utf-8-sig") if file.exists() else stated.get("chat_template")
    if isinstance(source, list):
        source = {each["name"]: each["template"] for each in source}["default"]
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, Generation]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    names = {
        key: value.get("content") if isinstance(value, dict) else value
        for key, value in stated.items()
        if key.endswith("_token")
    }
    names |= {"tools": None, "documents": None, "add_generation_prompt": True}
    names |= {"raise_exception": refuse, "strftime_now": datetime.datetime.now().strftime}
    return None if source is None else environment.from_string(source, names)


class Text:
    """A checkpoint's `tokenizer.json`, and its chat template if it has one."""

    def __init__(self, folder: Path) -> None:
        part = "tokenizer.json"
        try:
            self.tokenizer = Tokenizer.from_str((folder / part).read_text("utf-8-sig"))
            self.tokenizer.no_truncation()
            self.tokenizer.no_padding()
            part = "chat template"
            self.template = read_template(folder)
        except Exception as error:  # Neither library has a narrower class for all of its faults.
            raise ValueError(f"cannot read the {part} in {folder}: {error}") from None

    def encode(self, messages: Messages) -> list[int]:
        """A model with no template goes on with the text as it stands."""
        text = "".join(each["content"] for each in messages)
        try:
            text = self.template.render(messages=messages) if self.template else text
        except Exception as error:  # A template is a program.
            raise ValueError(f"the checkpoint's chat template fails: {error}") from None
        # A template writes its own special tokens.
        return list(self.tokenizer.encode(text, add_special_tokens=self.template is None).ids)
