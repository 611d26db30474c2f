"""A BERT encoder's sizes and weights, in whichever library's arrays."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
# Gives the weight that has this name in a checkpoint, and must have this shape.
Reader = Callable[[str, tuple[int, ...]], Array]
T = TypeVar("T")


class Config(NamedTuple):
    """Named as in a checkpoint's config.json. The defaults are the sizes of MiniLM-L6."""

    vocab_size: int = 30522
    hidden_size: int = 384
    num_hidden_layers: int = 6
    num_attention_heads: int = 12
    intermediate_size: int = 1536
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12


@dataclass
class Affine(Generic[T]):
    """A linear layer, or a layer norm's scale and shift."""

    weight: T
    bias: T


@dataclass
class Layer(Generic[T]):
    qkv: Affine[T]
    mix: Affine[T]
    mix_norm: Affine[T]
    up: Affine[T]
    down: Affine[T]
    down_norm: Affine[T]


@dataclass
class Weights(Generic[T]):
    words: T
    places: T
    segment: T
    norm: Affine[T]
    layers: list[Layer[T]]


def random_weight(name: str, shape: tuple[int, ...]) -> Array:
    """A reader whose weights are seeded by their names, and keep activations near 1."""
    weight = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    weight *= shape[1] ** -0.5 if len(shape) == 2 else 0.1
    if name.endswith("LayerNorm.weight"):
        weight += 1
    return weight


def load_weights(
    config: Config, read: Reader, convert: Callable[[Array], T], matrix: Callable[[Array], T]
) -> Weights[T]:
    """Reads one weight at a time. `matrix` converts those of shape (outputs, inputs)."""
    width, inner = config.hidden_size, config.intermediate_size

    def linear(names: list[str], outputs: int, inputs: int) -> Affine[T]:
        weight = np.concatenate([read(f"{name}.weight", (outputs, inputs)) for name in names])
        bias = np.concatenate([read(f"{name}.bias", (outputs,)) for name in names])
        return Affine(matrix(weight), convert(bias))

    def norm(name: str) -> Affine[T]:
        weight, bias = (read(f"{name}.LayerNorm.{part}", (width,)) for part in ("weight", "bias"))
        return Affine(convert(weight), convert(bias))

    def table(name: str, rows: int) -> Array:
        return read(f"embeddings.{name}_embeddings.weight", (rows, width))

    def layer(name: str) -> Layer[T]:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        return Layer(
            linear(parts, width, width),
            linear([f"{name}.attention.output.dense"], width, width),
            norm(f"{name}.attention.output"),
            linear([f"{name}.intermediate.dense"], inner, width),
            linear([f"{name}.output.dense"], width, inner),
            norm(f"{name}.output"),
        )

    return Weights(
        convert(table("word", config.vocab_size)),
        convert(table("position", config.max_position_embeddings)),
        convert(table("token_type", config.type_vocab_size)[0]),
        norm("embeddings"),
        [layer(f"encoder.layer.{number}") for number in range(config.num_hidden_layers)],
    )
