"""Maps a Llama checkpoint: safetensors files, with a config.json beside them."""

from __future__ import annotations

import json
import math
import mmap
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

import devhal
from devhal import Context, Tensor

DTYPES = {"BF16": devhal.bfloat16, "F16": devhal.float16, "F32": devhal.float32}
# What the model computes. The first must be stated, and the others are defaults.
SUPPORTED: dict[str, tuple[object, ...]] = {
    "model_type": ("llama", "mistral"),
    "hidden_act": ("silu",),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "partial_rotary_factor": (1,),
    "rope_type": ("default", "llama3"),
}


@dataclass(frozen=True)
class Config:
    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    max_position_embeddings: int
    rms_norm_eps: float
    rope_theta: float


def read_json(path: Path) -> dict[str, Any]:
    try:
        stated = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    if not isinstance(stated, dict):
        raise ValueError(f"{path} does not hold a JSON object")
    return stated


def positive(path: Path, stated: dict[str, Any], key: str, whole: bool = True) -> Any:
    value: Any = stated.get(key)
    if type(value) not in ((int,) if whole else (int, float)) or not 0 < value < 2**31:
        kind = "integer" if whole else "number"
        raise ValueError(f"{path}: {key} must be a positive {kind}, not {value!r}")
    return value


def read_config(path: Path) -> tuple[Config, dict[str, Any]]:
    """The sizes, and all else that the file states, with the rotation's keys among the others."""
    stated = {"model_type": None, "rope_theta": 1e4, "rms_norm_eps": 1e-6}
    stated |= {key: value for key, value in read_json(path).items() if value is not None}
    rope: Any = stated.get("rope_parameters") or stated.get("rope_scaling") or {}
    if not isinstance(rope, dict):
        raise ValueError(f"{path}: the rope's parameters must be an object, not {rope!r}")
    stated |= {"rope_type": rope.get("type", "default"), **rope}
    for key, choices in SUPPORTED.items():
        if stated.get(key, choices[0]) not in choices:
            known = " or ".join(map(repr, choices))
            raise ValueError(f"{path}: {key} is {stated[key]!r}, but only {known} is supported")
    heads = positive(path, stated, "num_attention_heads")
    stated.setdefault("num_key_value_heads", heads)
    stated.setdefault("head_dim", positive(path, stated, "hidden_size") // heads)
    if "sliding_window" in stated:  # Within the window, attention is the usual one.
        limits = ("sliding_window", "max_position_embeddings")
        stated[limits[1]] = min(positive(path, stated, key) for key in limits)
    config = Config(*(positive(path, stated, f.name, f.type == "int") for f in fields(Config)))
    if heads % config.num_key_value_heads or config.head_dim % 2:
        raise ValueError(f"{path}: num_key_value_heads must divide the heads, and 2 head_dim")
    return config, stated


def weight_files(folder: Path) -> list[Path]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    shards = (
        {"": whole.name}
        if whole.exists() or not index.exists()
        else read_json(index).get("weight_map")
    )
    if not isinstance(shards, dict):
        raise ValueError(f"{index} has no weight_map")
    files = sorted({folder / Path(str(name)).name for name in shards.values()})
    if missing := [file.name for file in files if not file.exists()]:
        raise ValueError(f"{folder} has no {missing[0]}")
    return files


class Checkpoint:
    """A folder with `config.json`, and `model.safetensors` or the shards that its index names.

    `SUPPORTED` and `DTYPES` say what is accepted. Grouped queries and tied embeddings work, and a
    sliding window limits the context. The files are mapped, so do not rewrite them in place.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config, self._stated = read_config(folder / "config.json")
        self.ties_embeddings = bool(self._stated.get("tie_word_embeddings"))
        self._entries: dict[str, tuple[NDArray[np.uint8], dict[str, Any]]] = {}
        for file in weight_files(folder):
            try:
                safe_open(file, "numpy")  # It checks the header and the size, but would copy.
                with file.open("rb") as opened:
                    mapped = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
            except (SafetensorError, OSError) as error:
                reason = f"{file} is not a whole safetensors file; fetch it again"
                raise ValueError(f"{reason} ({error})") from None
            start = 8 + int.from_bytes(mapped[:8], "little")
            data = np.frombuffer(mapped, np.uint8)[start:]
            self._entries |= {name: (data, at) for name, at in json.loads(mapped[8:start]).items()}
        if f"model.layers.{self.config.num_hidden_layers}.input_layernorm.weight" in self._entries:
            raise ValueError(f"{folder} has more layers than its config.json says")
        if biases := [name for name in self._entries if name.endswith(".bias")]:
            raise ValueError(f"{folder} has {biases[0]}, but biases are not supported")

    def weight(self, name: str, shape: tuple[int, ...], device: Context) -> Tensor:
        """On the CPU it is the file's own bytes, unless they are not aligned to their elements."""
        if name not in self._entries:
            raise ValueError(f"{self.folder} lacks {name}, which its config.json calls for")
        data, entry = self._entries[name]
        if (found := tuple(entry["shape"])) != shape:
            raise ValueError(f"{name} has the shape {found}, but config.json calls for {shape}")
        if entry["dtype"] not in DTYPES:
            raise ValueError(f"{name} is {entry['dtype']}; use a checkpoint that is not quantized")
        raw = data[slice(*entry["data_offsets"])]
        in_place = device == devhal.cpu() and raw.ctypes.data % (raw.size // math.prod(shape)) == 0
        tensor = devhal.from_dlpack(raw, copy=False) if in_place else Tensor(raw, device=device)
        return tensor.view(DTYPES[entry["dtype"]]).reshape(shape)

    def frequencies(self) -> NDArray[np.float32]:
        """The angle, for each position, by which each pair of a head's elements turns."""
        size = self.config.head_dim
        exponents = np.arange(0, size, 2, dtype=np.float32) / size
        frequencies: NDArray[Any] = 1 / np.float32(self.config.rope_theta) ** exponents
        if self._stated["rope_type"] == "llama3":
            keys = ("factor", "low_freq_factor", "high_freq_factor")
            factor, low, high, trained = (
                positive(self.folder / "config.json", self._stated, key, whole=False)
                for key in (*keys, "original_max_position_embeddings")
            )
            kept = np.clip((trained * frequencies / (2 * np.pi) - low) / (high - low), 0, 1)
            frequencies = frequencies * (kept + (1 - kept) / factor)
        return frequencies.astype(np.float32)

    def stop_tokens(self) -> set[int]:
        extra = self.folder / "generation_config.json"
        stated = (self._stated | (read_json(extra) if extra.exists() else {})).get("eos_token_id")
        return {
            each for each in (stated if isinstance(stated, list) else [stated]) if type(each) is int
        }
