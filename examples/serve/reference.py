"""The encoder in NumPy: the server's check, and a peer in its benchmark."""

from __future__ import annotations

import itertools

import numpy as np

from model import Affine, Array, Config, Reader, Weights, load_weights
from traffic import Batch

# A fit to log2 of the normal distribution's tail, since NumPy has no erf.
TAIL = [-4.87612664e-4, 7.19428598e-3, -5.21314603e-2, -0.459620256, -1.1509822, -1.0000051]


def add_and_gelu(x: Array, bias: Array) -> None:
    """In place, and in pieces that stay in the cache."""
    for piece in np.array_split(x, x.size // 65536 + 1):
        piece += bias
        t = np.abs(piece)
        np.minimum(t, 8, out=t)
        tail = t * TAIL[0]
        for coefficient in TAIL[1:-1]:
            tail += coefficient
            tail *= t
        tail += TAIL[-1]
        t *= np.exp2(tail, out=tail)
        np.maximum(piece, 0, out=piece)
        piece -= t


def linear(x: Array, layer: Affine[Array]) -> Array:
    y = x @ layer.weight
    y += layer.bias
    return y


class NumpyEncoder:
    def __init__(self, config: Config, read: Reader) -> None:
        self.config = config
        self.weights: Weights[Array] = load_weights(
            config, read, np.asarray, lambda matrix: matrix.T.copy()
        )

    def __call__(self, batch: Batch) -> Array:
        weights, spans = self.weights, list(itertools.pairwise(batch.starts.tolist()))
        places = np.concatenate([weights.places[: end - start] for start, end in spans])
        x = self.add_and_norm(weights.words[batch.ids], places + weights.segment, weights.norm)
        for layer in weights.layers:
            y = linear(self.attend(linear(x, layer.qkv), spans), layer.mix)
            x = self.add_and_norm(y, x, layer.mix_norm)
            y = x @ layer.up.weight
            add_and_gelu(y, layer.up.bias)
            y = linear(y, layer.down)
            x = self.add_and_norm(y, x, layer.down_norm)
        totals: Array = np.stack([x[start:end].sum(0) for start, end in spans])
        totals /= np.maximum(np.linalg.norm(totals, axis=1, keepdims=True), 1e-12)
        return totals

    def add_and_norm(self, x: Array, y: Array, norm: Affine[Array]) -> Array:
        x += y
        x -= x.mean(1, keepdims=True)
        x *= (np.vecdot(x, x)[:, None] / x.shape[1] + self.config.layer_norm_eps) ** -0.5
        x *= norm.weight
        x += norm.bias
        return x

    def attend(self, qkv: Array, spans: list[tuple[int, int]]) -> Array:
        heads = self.config.num_attention_heads
        size = self.config.hidden_size // heads
        q, k, v = qkv.reshape(-1, 3, heads, size).transpose(1, 2, 0, 3)
        q *= size**-0.5
        out = np.empty((len(qkv), heads, size), np.float32)
        for start, end in spans:
            scores = k[:, start:end] @ q[:, start:end].mT  # NumPy reduces columns faster than rows.
            scores -= scores.max(1, keepdims=True, initial=-np.inf)
            np.exp(scores, out=scores)
            scores /= scores.sum(1, keepdims=True)
            np.matmul(scores.mT, v[:, start:end], out=out[start:end].swapaxes(0, 1))
        return out.reshape(len(qkv), heads * size)
