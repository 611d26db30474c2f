"""Trains a transformer on varying lengths on a GPU, with PyTorch's allocators and with ours.

Each runs in a fresh process. The first pass over the batches is not timed, but its memory counts.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import random
import statistics
import subprocess
import sys
import time

ALLOCATORS = {
    "PyTorch": {},
    "PyTorch, expandable segments": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "devhal": {},
}
NO_GPU = 3  # A worker's exit status.
STEPS, PASSES = 24, 3


def train(allocator: str) -> None:
    """Prints the seconds of a pass, and the peaks of live and of reserved bytes."""
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        sys.exit(NO_GPU)
    if allocator == "devhal":
        importlib.import_module("devhal").install_allocator("torch")
    torch.manual_seed(0)
    nn, words, width = torch.nn, 32000, 768
    layer = nn.TransformerEncoderLayer(width, 12, 4 * width, batch_first=True)
    parts = nn.Embedding(words, width), nn.TransformerEncoder(layer, 6), nn.Linear(width, words)
    model = nn.Sequential(*parts).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    lengths, seconds = random.Random(0), []
    batches = [(lengths.randint(8, 32), lengths.randint(64, 768)) for _ in range(STEPS)]
    for _ in range(1 + PASSES):
        start = time.perf_counter()
        for shape in batches:
            tokens = torch.randint(words, shape, device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()
        seconds.append(time.perf_counter() - start)
    peaks = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    print(statistics.median(seconds[1:]), *peaks)


def main() -> None:
    if importlib.util.find_spec("torch") is None:
        return print("PyTorch is not installed, so the pool was not measured under it.")
    own = {key: value for key, value in os.environ.items() if not key.endswith("ALLOC_CONF")}
    rows = {}
    for name, variables in ALLOCATORS.items():
        print(f"[ RUN      ] {name}", file=sys.stderr, flush=True)
        command = [sys.executable, __file__, name]
        ended = subprocess.run(command, env=own | variables, stdout=subprocess.PIPE, text=True)
        if ended.returncode == NO_GPU:
            return print("PyTorch finds no GPU, so the pool was not measured under it.")
        ended.check_returncode()
        rows[name] = [float(figure) for figure in ended.stdout.split()]
    print("| Allocator | Seconds | Peak live, MiB | Peak reserved, MiB | Reserved over live |")
    print("|---|--:|--:|--:|--:|")
    for name, (seconds, live, reserved) in rows.items():
        cells = f"{live / 2**20:.0f} | {reserved / 2**20:.0f} | {reserved / live:.3f}"
        print(f"| {name} | {seconds:.3f} | {cells} |")
    default, expandable, (seconds, live, reserved) = rows.values()
    print()
    for what, ratio, target in (
        ("Reserved over live", reserved / live, 1.03),
        ("Reserved over that of expandable segments", reserved / expandable[2], 1.0),
        ("Time over the faster of PyTorch's", seconds / min(default[0], expandable[0]), 1.02),
    ):
        print(f"- {what}: {ratio:.3f}x; target {target:.2f}x{'' if ratio <= target else ': MISS'}")


if __name__ == "__main__":
    train(sys.argv[1]) if len(sys.argv) > 1 else main()
