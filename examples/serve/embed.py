"""Serves sentence embeddings from a BERT encoder, times each stage, and checks against NumPy.

An embedding is the mean of a request's last hidden states, scaled to a length of 1. Weights may be
float16, bfloat16, float32 or float64, and all arithmetic is float32.
"""

from __future__ import annotations

import argparse
import os
import sys
import time
from concurrent.futures import BrokenExecutor
from pathlib import Path

import numpy as np

import devhal
from encoder import Encoder
from model import Array, Config, Reader, random_weight
from reference import NumpyEncoder
from server import Server
from traffic import Job, fork_workers, random_jobs, text_jobs


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("checkpoint", nargs="?", type=Path, help="a folder or file; random weights by default")
    add("--device", default="cpu", help="such as gpu:0 or opencl (default cpu)")
    add("--text", type=Path, help="a file with a request on each line; random tokens by default")
    add("--batches", type=positive, default=16, help="how many, of random tokens (default 16)")
    add("--loaders", type=positive, default=2, help="how many processes (default 2)")
    add("--output", type=Path, help="a .npy file for the embeddings, a row for each request")
    add("--no-check", action="store_true", help="do not run NumPy, which takes most of the time")
    arguments = parser.parse_args()
    if arguments.text and not arguments.checkpoint:
        parser.error("--text needs a checkpoint, with a tokenizer.json")
    if arguments.output and (arguments.output.is_dir() or not arguments.output.parent.is_dir()):
        parser.error(f"--output {arguments.output} is not a file in a folder that exists")
    if arguments.output and arguments.output.is_file() and os.access(arguments.output, os.R_OK):
        with open(arguments.output, "rb") as file:
            if file.read(6) not in (b"", np.lib.format.MAGIC_PREFIX):
                parser.error(f"--output {arguments.output} exists, and is not a .npy file")
    return arguments


def prepare(arguments: argparse.Namespace) -> tuple[Config, Reader, list[Job]]:
    if arguments.checkpoint is None:
        return Config(), random_weight, random_jobs(Config(), arguments.batches)
    from checkpoint import Checkpoint

    checkpoint = Checkpoint(arguments.checkpoint)
    if arguments.text is None:
        jobs = random_jobs(checkpoint.config, arguments.batches)
    else:
        jobs = text_jobs(checkpoint.config, checkpoint.folder / "tokenizer.json", arguments.text)
    return checkpoint.config, checkpoint.read, jobs


def serve(config: Config, read: Reader, jobs: list[Job], loaders: int) -> Array:
    with fork_workers(loaders) as workers:
        server = Server(Encoder(config, read), workers)
        start = time.perf_counter()
        embeddings = np.concatenate(list(server.serve(jobs)))
        seconds = time.perf_counter() - start

    served = f"{len(embeddings)} requests of {server.tokens} tokens in {len(jobs)} batches"
    print(f"{served} on {server.copier.device}")
    print(f"{seconds * 1000:.1f} ms, {server.tokens / seconds:.0f} tokens a second")
    print(f"the pool's peak was {devhal.max_memory_reserved() / 2**20:.0f} MiB")
    print(f"{'where':<10} {'stage':<13} {'ms':>9}")
    for (place, stage), milliseconds in server.milliseconds.items():
        print(f"{place:<10} {stage:<13} {milliseconds:9.2f}")
    return embeddings


def check(config: Config, read: Reader, jobs: list[Job], embeddings: Array) -> None:
    encoder = NumpyEncoder(config, read)
    difference = np.abs(embeddings - np.concatenate([encoder(job()) for job in jobs])).max()
    if not difference < 2e-5:
        sys.exit(f"embed: the embeddings differ from NumPy's by {difference:.1e}")
    print(f"matches NumPy, within {difference:.1e}")


def main() -> None:
    arguments = parse_arguments()
    try:
        devhal.set_device(arguments.device)
        config, read, jobs = prepare(arguments)
        embeddings = serve(config, read, jobs, arguments.loaders)
        if arguments.output:
            with open(arguments.output, "wb") as file:
                np.save(file, embeddings)
        if not arguments.no_check:
            check(config, read, jobs, embeddings)
    except ModuleNotFoundError as error:
        sys.exit(f"embed: {error}; run pip install --group examples")
    except BrokenExecutor:
        sys.exit("embed: a loader process died, perhaps for lack of memory")
    except KeyboardInterrupt:
        sys.exit(130)
    except (ValueError, OSError, MemoryError, devhal.DeviceError) as error:
        sys.exit(f"embed: {error}")


if __name__ == "__main__":
    main()
