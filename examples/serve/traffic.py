"""Where requests come from, and the processes that make them into batches."""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from model import Config

T = TypeVar("T")
R = TypeVar("R")
MOST_REQUESTS = 32  # In one batch.
PR_SET_PDEATHSIG = 1


class Batch(NamedTuple):
    """Request r has the tokens `ids[starts[r]:starts[r + 1]]`."""

    ids: NDArray[np.int32]
    starts: NDArray[np.int32]


Job = Callable[[], Batch]  # What a loader runs.


def pack(requests: Sequence[Any]) -> Batch:
    starts = np.cumsum([0, *map(len, requests)], dtype=np.int32)
    return Batch(np.concatenate(requests).astype(np.int32), starts)


def check_batch(config: Config, batch: Batch) -> Batch:
    """A kernel cannot raise, so this refuses on the host what the encoder has no row for."""
    ids, starts = batch
    lengths, positions = np.diff(starts), config.max_position_embeddings
    if len(starts) < 2 or starts[0] != 0 or starts[-1] != len(ids) or lengths.min() < 0:
        raise ValueError(f"a batch's starts must rise from 0 to {len(ids)}, its number of tokens")
    if (longest := lengths.max()) > positions:
        raise ValueError(f"a request has {longest} tokens, but the model takes at most {positions}")
    if len(unknown := ids[(ids < 0) | (ids >= config.vocab_size)]):
        raise ValueError(f"the model has no token {unknown[0]}, only 0 to {config.vocab_size - 1}")
    return batch


def random_batch(config: Config, seed: int) -> Batch:
    """From 8 to 32 requests. Half have under 40 tokens, and a few have hundreds."""
    random = np.random.default_rng(seed)
    lengths = random.lognormal(np.log(40), 0.7, random.integers(8, MOST_REQUESTS + 1))
    counts = lengths.astype(int).clip(1, config.max_position_embeddings)
    return pack([random.integers(config.vocab_size, size=count) for count in counts])


def random_jobs(config: Config, batches: int) -> list[Job]:
    return [functools.partial(random_batch, config, seed) for seed in range(batches)]


@functools.cache
def open_tokenizer(path: Path, longest: int) -> Any:
    """One that cuts requests to `longest` tokens, and does not pad them."""
    library = importlib.import_module("tokenizers")
    try:
        tokenizer = library.Tokenizer.from_file(str(path))
        if library.__version__.startswith("0."):
            tokenizer.no_padding()
            tokenizer.enable_truncation(longest)
            return tokenizer
        tokenizer.padding, tokenizer.truncation = None, library.Truncation(max_length=longest)
        return tokenizer.compile()
    except Exception as error:  # Before 1.0 it raises no narrower type.
        raise ValueError(f"cannot read a tokenizer from {path}: {error}") from None


def text_batch(config: Config, tokenizer: Path, lines: list[str]) -> Batch:
    encode = open_tokenizer(tokenizer, config.max_position_embeddings).encode
    batch = pack([encode(line).ids for line in lines])
    if (largest := batch.ids.max(initial=0)) >= config.vocab_size:
        raise ValueError(f"{tokenizer} is another model's: this one has no token {largest}")
    return batch


def text_jobs(config: Config, tokenizer: Path, path: Path) -> list[Job]:
    """One request for each line of a UTF-8 file, cut to `max_position_embeddings` tokens."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            lines = [line.removesuffix("\n") for line in file]
    except (OSError, UnicodeError) as error:
        raise ValueError(f"cannot read {path} as UTF-8 text: {error}") from None
    if not lines:
        raise ValueError(f"{path} is empty")
    groups = (lines[at : at + MOST_REQUESTS] for at in range(0, len(lines), MOST_REQUESTS))
    return [functools.partial(text_batch, config, tokenizer, group) for group in groups]


def follow(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends when the parent does, even if that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def fork_workers(count: int) -> Executor:
    """The processes start now, so call this before there are threads."""
    workers = ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), follow, (os.getpid(),)
    )
    workers.submit(int).result()
    return workers


def map_ahead(
    workers: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    """Like `workers.map`, but only so far ahead of whoever takes the results."""
    futures = (workers.submit(function, item) for item in items)
    pending: deque[Future[R]] = deque(itertools.islice(futures, ahead))
    while pending:
        result = pending.popleft().result()
        pending.extend(itertools.islice(futures, 1))
        yield result
