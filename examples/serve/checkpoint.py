"""Reads a BERT checkpoint: safetensors files, with a config.json beside them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it gives NumPy the bfloat16 that safetensors asks for)
import numpy as np
from safetensors import SafetensorError, safe_open

from model import Array, Config

# What the encoder computes. The first must be stated, and the others are defaults.
ARCHITECTURE = {
    "model_type": "bert",
    "hidden_act": "gelu",
    "position_embedding_type": "absolute",
    "is_decoder": False,
}


def read_config(path: Path) -> Config:
    try:
        stated = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read the model's sizes from {path}: {error}") from None
    if not isinstance(stated, dict) or "model_type" not in stated:
        raise ValueError(f"{path} is not a model's configuration: it has no model_type")
    for key, wanted in ARCHITECTURE.items():
        if stated.get(key, wanted) != wanted:
            raise ValueError(f"{path}: {key} is {stated[key]!r}, but only {wanted!r} is supported")
    stated = {"type_vocab_size": 2, "layer_norm_eps": 1e-12, **stated}
    for key, usual in Config()._asdict().items():
        value: Any = stated.get(key)
        if type(value) is not type(usual) or not 0 < value < 2**31:
            kind = type(usual).__name__
            raise ValueError(f"{path}: {key} must be a positive {kind}, not {value!r}")
    config = Config(*(stated[key] for key in Config._fields))
    if config.hidden_size % config.num_attention_heads:
        raise ValueError(f"{path}: num_attention_heads does not divide hidden_size")
    return config


def usual_name(name: str) -> str:
    """Without the prefix of a model that has a task's head, or the older names of a layer norm."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


def weight_files(folder: Path) -> list[Path]:
    """Where an index lists the shards, others are left over from an earlier save."""
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.exists():
        return [whole]
    if not index.exists():
        return sorted(folder.glob("*.safetensors"))
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
        return sorted({folder / Path(name).name for name in names})
    except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"cannot read the list of shards from {index}: {error!r}") from None


class Checkpoint:
    """One file, or a folder with model.safetensors or with the shards of one."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise ValueError(f"the checkpoint {path} does not exist; name a folder or a file")
        self.folder, files = path.parent, [path]
        if path.is_dir():
            self.folder, files = path, weight_files(path)
        if not files:
            raise ValueError(f"{path} has no .safetensors file")
        self._path = path
        self._places: dict[str, tuple[Any, str]] = {}
        for file in files:
            try:
                opened: Any = safe_open(file, "numpy", backend="pread")
            except (SafetensorError, OSError) as error:
                reason = f"{file} is not a whole safetensors file; fetch it again"
                raise ValueError(f"{reason} ({error})") from None
            names = opened.keys()
            self._places |= {usual_name(name): (opened, name) for name in names}
        self.config = read_config(self.folder / "config.json")
        if any(
            n.startswith(f"encoder.layer.{self.config.num_hidden_layers}.") for n in self._places
        ):
            raise ValueError(f"{path} has more layers than its config.json says")

    def read(self, name: str, shape: tuple[int, ...]) -> Array:
        if name not in self._places:
            raise ValueError(f"{self._path} lacks {name}, which its config.json calls for")
        file, key = self._places[name]
        entry, where = file.get_slice(key), f"{self._path}: {key}"
        if (found := tuple(entry.get_shape())) != shape:
            raise ValueError(f"{where} has the shape {found}, but config.json calls for {shape}")
        if (dtype := entry.get_dtype()) not in ("F16", "BF16", "F32", "F64"):
            raise ValueError(f"{where} is {dtype}; use a checkpoint that is not quantized")
        try:
            with np.errstate(over="ignore"):
                weight: Array = file.get_tensor(key).astype(np.float32, copy=False)
        except SafetensorError as error:
            raise ValueError(f"{where} cannot be read: {error}") from None
        if not np.isfinite([weight.min(), weight.max()]).all():
            raise ValueError(f"{where} holds values that are not finite in float32")
        return weight
