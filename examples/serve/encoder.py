"""The encoder on devhal: its matmuls, with the kernels of bert_kernels.py between them."""

from __future__ import annotations

from collections.abc import Callable

import bert_kernels as kernels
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

    def __init__(self, config: Config, read: Reader) -> None:
        self.config = config
        self.attention = kernels.attention(config.hidden_size, config.num_attention_heads)
        self.weights = load_weights(config, read, Tensor, lambda matrix: Tensor(matrix.T))

    def __call__(self, ids: Tensor, starts: Tensor, mark: Callable[[str], None]) -> Tensor:
        """One embedding for each request, of a batch that `check_batch` accepts.

        `mark` is told of each stage when it has been queued. A request with an unknown token, or
        with too many tokens, gets an embedding of NaN.
        """
        x = self.embed(ids, starts)
        mark("embed")
        for layer in self.weights.layers:
            self.add_linear(x, self.attend(x, layer.qkv, starts), layer.mix, layer.mix_norm)
            mark("attention")
            for rows in slabs(x):
                self.add_linear(rows, self.expand(rows, layer.up), layer.down, layer.down_norm)
            mark("feed-forward")
        out = devhal.empty((len(starts) - 1, self.config.hidden_size))
        kernels.pool(x, starts, out, self.config.hidden_size, groups=len(out))
        mark("pool")
        return out

    def warm_up(self) -> None:
        """Compiles the kernels, so that no request waits for a compiler."""
        ids, starts = Tensor([0], dtype=devhal.int32), Tensor([0, 1], dtype=devhal.int32)
        self(ids, starts, lambda stage: None).asnumpy()

    def embed(self, ids: Tensor, starts: Tensor) -> Tensor:
        w, width = self.weights, self.config.hidden_size
        x, y = devhal.empty((len(ids), width)), devhal.empty((len(ids), width))
        sizes = (width, len(w.words), len(w.places))
        kernels.look_up(ids, starts, w.words, w.places, x, y, *sizes, groups=len(starts) - 1)
        self.add_and_norm(x, y, w.segment, w.norm)
        return x

    def attend(self, x: Tensor, qkv: Affine[Tensor], starts: Tensor) -> Tensor:
        out, heads = devhal.empty(x.shape), self.config.num_attention_heads
        self.attention(x @ qkv.weight, qkv.bias, starts, out, groups=(len(starts) - 1) * heads)
        return out

    def expand(self, x: Tensor, up: Affine[Tensor]) -> Tensor:
        y = x @ up.weight
        kernels.add_and_gelu(y, up.bias, y.shape[1], groups=len(y))
        return y

    def add_linear(
        self, x: Tensor, y: Tensor, linear: Affine[Tensor], norm: Affine[Tensor]
    ) -> None:
        """x = norm(x + linear(y))"""
        self.add_and_norm(x, y @ linear.weight, linear.bias, norm)

    def add_and_norm(self, x: Tensor, y: Tensor, bias: Tensor, norm: Affine[Tensor]) -> None:
        width, epsilon = self.config.hidden_size, self.config.layer_norm_eps
        kernels.add_and_norm(x, y, bias, norm.weight, norm.bias, width, epsilon, groups=len(x))
