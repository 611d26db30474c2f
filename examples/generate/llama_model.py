"""A Llama model's weights and forward pass."""

from __future__ import annotations

import math
from typing import NamedTuple

from llama_checkpoint import Checkpoint
from llama_kernels import BLOCK, Kernels

import devhal
from devhal import Context, DType, MemPool, Tensor


class Layer(NamedTuple):
    attention_norm: Tensor
    query: Tensor
    key: Tensor
    value: Tensor
    mix: Tensor
    feed_norm: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


def linear(x: Tensor, weight: Tensor) -> Tensor:
    y = devhal.ops.matmul(x, weight, transpose_b=True)
    return y if y.dtype == x.dtype else devhal.ops.cast(y, x.dtype)


class Model:
    """Its weights stay as they are stored. Its activations and its cache have `dtype`."""

    def __init__(self, checkpoint: Checkpoint, device: Context, dtype: DType, context: int) -> None:
        config = self.config = checkpoint.config
        self.device, self.dtype = device, dtype
        self.context = min(context, config.max_position_embeddings)
        self.stop_tokens = checkpoint.stop_tokens()
        self.kernels = Kernels(config, math.ceil(self.context / BLOCK))
        self.memory = MemPool(name="weights")  # Those that are not mapped from the file.

        def weight(name: str, *shape: int) -> Tensor:
            return checkpoint.weight(f"{name}.weight", shape, device)

        width, inner = config.hidden_size, config.intermediate_size
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        with devhal.use_mem_pool(self.memory):
            self.frequencies = Tensor(checkpoint.frequencies(), device=device)
            self.table = weight("model.embed_tokens", config.vocab_size, width)
            self.layers = [
                Layer(
                    weight(f"{layer}.input_layernorm", width),
                    weight(f"{layer}.self_attn.q_proj", queries, width),
                    weight(f"{layer}.self_attn.k_proj", keys, width),
                    weight(f"{layer}.self_attn.v_proj", keys, width),
                    weight(f"{layer}.self_attn.o_proj", width, queries),
                    weight(f"{layer}.post_attention_layernorm", width),
                    weight(f"{layer}.mlp.gate_proj", inner, width),
                    weight(f"{layer}.mlp.up_proj", inner, width),
                    weight(f"{layer}.mlp.down_proj", width, inner),
                )
                for layer in (f"model.layers.{n}" for n in range(config.num_hidden_layers))
            ]
            self.norm = weight("model.norm", width)
            tied = checkpoint.ties_embeddings
            self.head = self.table if tied else weight("lm_head", config.vocab_size, width)

    def empty_cache(self, slots: int) -> Tensor:
        """Addresses for so many whole contexts, with no memory behind them."""
        config = self.config
        block = config.num_hidden_layers * config.num_key_value_heads * 2 * BLOCK * config.head_dim
        shape = (slots, math.ceil(self.context / BLOCK), block)
        return devhal.empty(shape, self.dtype, device=self.device, committed=False)

    def logits(self, rows: Tensor, cache: Tensor, last: int) -> Tensor:
        """Adds the rows to the cache, whose blocks for them are committed, and scores the next
        token of the `last` so many."""
        kernels, count = self.kernels, len(rows)
        x = devhal.empty((count, self.config.hidden_size), device=self.device)
        turns = devhal.empty((count, self.config.head_dim), device=self.device)
        kernels.embed(rows, self.table, self.frequencies, x, turns, groups=count)
        y = devhal.zeros_like(x, self.dtype)
        for index, layer in enumerate(self.layers):
            kernels.add_and_norm(x, y, layer.attention_norm, y, groups=count)
            keys, values = linear(y, layer.key), linear(y, layer.value)
            kernels.remember(rows, keys, values, turns, cache, index, groups=count)
            if layer is self.layers[-1]:  # Nothing needs the rest of the other rows.
                rows, turns, x, y, count = rows[-last:], turns[-last:], x[-last:], y[-last:], last
            y = linear(y, layer.query)
            heads = count * self.config.num_attention_heads
            kernels.attend(rows, y, turns, cache, y, index, groups=heads)
            y = linear(y, layer.mix)
            kernels.add_and_norm(x, y, layer.feed_norm, y, groups=count)
            inner = linear(y, layer.up)
            kernels.gate(inner, linear(y, layer.gate), items=inner.size)
            y = linear(inner, layer.down)
        kernels.add_and_norm(x, y, self.norm, y, groups=count)
        return linear(y, self.head)

    def next_tokens(self, rows: Tensor, cache: Tensor, last: int) -> Tensor:
        tokens = devhal.empty(last, devhal.int32, device=self.device)
        self.kernels.choose(self.logits(rows, cache, last), tokens, groups=last)
        return tokens
