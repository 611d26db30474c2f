"""One library's server for serving.py. For each line that it reads, it serves the traffic once.

It runs in the library's own Python, with examples/serve on its path. All libraries get the same
weights, loader processes and packed batches.
"""

from __future__ import annotations

import importlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
from library_worker import let_threads_sleep

from model import Affine, Array, Config, load_weights, random_weight
from reference import NumpyEncoder
from traffic import Batch, Job, fork_workers, map_ahead, random_jobs

Serve = Callable[[list[Job]], Iterator[Array]]
CONFIG = Config()
encoder: Callable[[Batch], Array]  # Global, for forked workers to inherit.


class TorchEncoder:
    """With `onednn`, linear layers are what `torch.compile` makes of frozen weights: oneDNN's, with
    the weights packed once, and GELU or the residual fused in."""

    def __init__(self, onednn: bool) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.onednn = onednn

        def matrix(array: Array) -> Any:
            weight = torch.from_numpy(array)
            return torch.ops.mkldnn._reorder_linear_weight(weight, 1024) if onednn else weight

        self.weights = load_weights(CONFIG, random_weight, torch.from_numpy, matrix)

    def __call__(self, batch: Batch) -> Array:
        torch, weights, lengths = self.torch, self.weights, np.diff(batch.starts).tolist()
        with torch.inference_mode():
            x = torch.nn.functional.embedding(torch.from_numpy(batch.ids), weights.words)
            x += torch.cat([weights.places[:length] for length in lengths])
            x = self.norm(x.add_(weights.segment), weights.norm)
            for layer in weights.layers:
                y = self.attend(self.linear(x, layer.qkv), lengths)
                x = self.norm(self.add_linear(x, y, layer.mix), layer.mix_norm)
                y = self.add_linear(x, self.linear(x, layer.up, gelu=True), layer.down)
                x = self.norm(y, layer.down_norm)
            totals = torch.stack([rows.sum(0) for rows in x.split(lengths)])
            embeddings: Array = torch.nn.functional.normalize(totals).numpy()
        return embeddings

    def linear(self, x: Any, layer: Affine[Any], gelu: bool = False) -> Any:
        if self.onednn:
            after: tuple[Any, ...] = ("gelu", [], "none") if gelu else ("none", [], "")
            return self.torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, *after)
        y = self.torch.nn.functional.linear(x, layer.weight, layer.bias)
        return self.torch.ops.aten.gelu_(y) if gelu else y

    def add_linear(self, x: Any, y: Any, layer: Affine[Any]) -> Any:
        if self.onednn:
            fused = self.torch.ops.mkldnn._linear_pointwise.binary
            return fused(y, x, layer.weight, layer.bias, "add")
        return self.linear(y, layer).add_(x)

    def norm(self, x: Any, norm: Affine[Any]) -> Any:
        layer_norm = self.torch.nn.functional.layer_norm
        return layer_norm(x, x.shape[1:], norm.weight, norm.bias, CONFIG.layer_norm_eps)

    def attend(self, qkv: Any, lengths: list[int]) -> Any:
        attention = self.torch.nn.functional.scaled_dot_product_attention
        parts = qkv.view(1, len(qkv), 3, CONFIG.num_attention_heads, -1).permute(2, 0, 3, 1, 4)
        requests = zip(*(part.split(lengths, 2) for part in parts), strict=True)
        out = self.torch.cat([attention(q, k, v).transpose(1, 2) for q, k, v in requests], 1)
        return out.view(len(qkv), -1)


def encode(batch: Batch) -> Array:
    return encoder(batch)


def load(job: Job) -> Batch:
    return job()  # A batch is a few KiB, which pickle moves faster than the peers' shared memory.


def start_peer(library: str, arrangement: str, loaders: Executor, stack: ExitStack) -> Serve:
    global encoder
    if library == "numpy":
        encoder = NumpyEncoder(CONFIG, random_weight)
    else:
        encoder = TorchEncoder(onednn=library == "onednn")
    if arrangement == "team":
        return lambda jobs: map(encode, map_ahead(loaders, load, jobs, 6))
    cores = len(os.sched_getaffinity(0))
    workers = ThreadPoolExecutor(cores) if arrangement == "threads" else fork_workers(cores)
    stack.enter_context(workers)
    return lambda jobs: map_ahead(workers, encode, map_ahead(loaders, load, jobs, 6), 3 * cores)


def start_devhal(loaders: Executor) -> Serve:
    import devhal
    from encoder import Encoder
    from server import Server

    devhal.set_device("cpu")
    return Server(Encoder(CONFIG, random_weight), loaders).serve


def answer(serve: Serve, jobs: list[Job]) -> None:
    tokens = sum(len(job().ids) for job in jobs)
    for _ in sys.stdin:
        start = time.perf_counter()
        replies = list(serve(jobs))
        rate = tokens / (time.perf_counter() - start)
        let_threads_sleep()
        sample = list(itertools.chain(*(reply[:, :4].ravel().tolist() for reply in replies)))
        print(json.dumps({"rate": rate, "sample": sample}), flush=True)


def main() -> None:
    library, arrangement, batches = sys.argv[1:]
    with fork_workers(2) as loaders, ExitStack() as stack:
        if library == "devhal":
            serve = start_devhal(loaders)
        else:
            serve = start_peer(library, arrangement, loaders, stack)
        answer(serve, random_jobs(CONFIG, int(batches)))


if __name__ == "__main__":
    main()
