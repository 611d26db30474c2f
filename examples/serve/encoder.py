"""The encoder on devhal: its matmuls, with the kernels of kernels.cpp launched between them."""

from __future__ import annotations

import ctypes
from collections.abc import Callable

import devhal
from devhal import Tensor
from model import Affine, Config, Reader, load_weights

SLAB = 768  # Rows. The feed-forward block has the widest activations, so it takes a slab at a time.


def slabs(x: Tensor) -> list[Tensor]:
    """Views of equal size, to within a row."""
    count = -(-len(x) // SLAB)
    return [x[len(x) * n // count : len(x) * (n + 1) // count] for n in range(count)]


class Encoder:
    """Queues its work on the current stream. Any number of streams may share one."""

    def __init__(self, config: Config, read: Reader, kernels: ctypes.CDLL) -> None:
        self.config, self.kernels = config, kernels
        self.weights = load_weights(config, read, Tensor, lambda matrix: Tensor(matrix.T))

    def __call__(self, ids: Tensor, starts: Tensor, mark: Callable[[str], None]) -> Tensor:
        """One embedding for each request. `mark` is told of each stage when it has been queued."""
        x = self.embed(ids, starts)
        mark("embed")
        for layer in self.weights.layers:
            self.add_and_norm(x, self.attend(x, layer.qkv, starts), layer.mix, layer.mix_norm)
            mark("attention")
            for rows in slabs(x):
                self.add_and_norm(rows, self.expand(rows, layer.up), layer.down, layer.down_norm)
            mark("feed-forward")
        out = devhal.empty((len(starts) - 1, self.config.hidden_size))
        devhal.current_stream().launch(self.kernels.pool, [x, starts], [out], args=out.shape)
        mark("pool")
        return out

    def embed(self, ids: Tensor, starts: Tensor) -> Tensor:
        config, w = self.config, self.weights
        x = devhal.empty((len(ids), config.hidden_size))
        reads = [ids, starts, w.words, w.places, w.segment, w.norm.weight, w.norm.bias]
        sizes = (len(starts) - 1, config.hidden_size, len(w.words), len(w.places))
        devhal.current_stream().launch(
            self.kernels.embed, reads, [x], args=(*sizes, config.layer_norm_eps)
        )
        return x

    def attend(self, x: Tensor, qkv: Affine[Tensor], starts: Tensor) -> Tensor:
        width, heads = self.config.hidden_size, self.config.num_attention_heads
        longest = self.config.max_position_embeddings
        out = devhal.empty(x.shape)
        scratch = devhal.empty(self.kernels.attend_scratch(longest, width // heads))
        devhal.current_stream().launch(
            self.kernels.attend,
            reads=[x @ qkv.weight, qkv.bias, starts],
            writes=[out, scratch],
            args=(len(starts) - 1, width, heads),
        )
        return out

    def expand(self, x: Tensor, up: Affine[Tensor]) -> Tensor:
        y = x @ up.weight
        devhal.current_stream().launch(self.kernels.add_and_gelu, [up.bias], [y], args=y.shape)
        return y

    def add_and_norm(
        self, x: Tensor, y: Tensor, linear: Affine[Tensor], norm: Affine[Tensor]
    ) -> None:
        """x = norm(x + linear(y))"""
        devhal.current_stream().launch(
            self.kernels.add_and_norm,
            reads=[y @ linear.weight, linear.bias, norm.weight, norm.bias],
            writes=[x],
            args=(*x.shape, self.config.layer_norm_eps),
        )
