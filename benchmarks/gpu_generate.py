"""Prints the time of examples/generate's decode step on a GPU, beside PyTorch with CUDA graphs."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gpu_kernels import Case, compare
from gpu_libraries import Devhal, PyTorch
from gpu_timing import Sampler, Table, completing, on_standin, parse_arguments

import devhal
from devhal import Context, Tensor

sys.path.append(str(Path(__file__).parents[1] / "examples/generate"))
from llama_checkpoint import Checkpoint, Config
from llama_model import Model

POSITION = 127
SHAPES = {
    "SmolLM2-135M": Config(49152, 576, 1536, 30, 9, 3, 64, POSITION + 1, 1e-5, 1e5),
    "SmolLM2-360M": Config(49152, 960, 2560, 32, 15, 5, 64, POSITION + 1, 1e-5, 1e5),
}
TINY = Config(50, 32, 40, 1, 2, 1, 16, POSITION + 1, 1e-5, 1e5)


class Seeded(Checkpoint):
    def __init__(self, config: Config) -> None:
        self.config, self.ties_embeddings = config, True
        self._stated = {"rope_type": "default"}
        self._random = np.random.default_rng(0)

    def weight(self, name: str, shape: tuple[int, ...], device: Context) -> Tensor:
        values = (self._random.random(shape, np.float32) - 0.5) / 16 + (len(shape) == 1)
        return Tensor(values, devhal.bfloat16, device=device)

    def stop_tokens(self) -> set[int]:
        return set()


def torch_step(torch: Any, model: Model) -> Any:
    """A function that gives token 1's logits at POSITION, after a cache of zeros."""
    config, functional = model.config, torch.nn.functional
    table, norm, frequencies = map(torch.from_dlpack, (model.table, model.norm, model.frequencies))
    layers = [[torch.from_dlpack(weight) for weight in layer] for layer in model.layers]
    cache = table.new_zeros(
        len(layers), 2, 1, config.num_key_value_heads, POSITION + 1, config.head_dim
    )
    token, place = (torch.tensor([n], device=table.device) for n in (1, POSITION))

    def normed(x: Any, scale: Any) -> Any:
        return functional.rms_norm(x, scale.shape, scale, config.rms_norm_eps)

    def step() -> Any:
        x, angles = table[token], place * frequencies
        cosine = angles.cos().repeat(2).to(x.dtype)
        sine = torch.cat([-angles.sin(), angles.sin()]).to(x.dtype)
        for (first, *qkv, mix, second, gate, up, down), (keys, values) in zip(
            layers, cache, strict=True
        ):
            y = normed(x, first)
            q, k, v = (functional.linear(y, each).view(1, -1, 1, config.head_dim) for each in qkv)
            q, k = (
                torch.addcmul(t * cosine, t.roll(config.head_dim // 2, -1), sine) for t in (q, k)
            )
            keys.index_copy_(2, place, k)
            values.index_copy_(2, place, v)
            y = functional.scaled_dot_product_attention(q, keys, values, enable_gqa=True)
            x = x.addmm_(y.reshape(1, -1), mix.T)
            y = normed(x, second)
            x = x.addmm_(functional.silu(y @ gate.T) * (y @ up.T), down.T)
        return normed(x, norm) @ table.T

    return step


def decode(config: Config) -> Case:
    model = Model(Seeded(config), devhal.gpu(), devhal.bfloat16, POSITION + 1)
    cache, rows = model.empty_cache(1), Tensor([[1, 0, POSITION]], devhal.int32)
    cache.commit()
    cache[...] = 0
    with devhal.Graph() as graph:
        model.next_tokens(rows, cache, 1)

    def peer() -> Sampler:
        library = PyTorch()
        step, ours = torch_step(library.torch, model), model.logits(rows, cache, 1).asnumpy()
        np.testing.assert_allclose(step().float().cpu().numpy(), ours, 0, 0.1 * np.abs(ours).max())
        theirs: Any = library.torch.cuda.CUDAGraph()
        with library.torch.cuda.graph(theirs):
            theirs.kept = (step, step().argmax(-1))
        return completing(library, theirs.replay)

    return completing(Devhal(), graph.replay), peer


def main() -> int:
    rounds = parse_arguments(argparse.ArgumentParser(description=__doc__)).rounds
    devhal.set_device("GPU")
    table = Table("A token after 127, with seeded weights", "devhal", "PyTorch", "Ratio", "Target")
    for name, config in ({"Tiny": TINY} if on_standin() else SHAPES).items():
        table.row(name, partial(compare, rounds, 1.0, partial(decode, config)))
    return int(table.failed)


if __name__ == "__main__":
    sys.exit(main())
