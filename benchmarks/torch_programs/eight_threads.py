"""Eight threads that make and drop tensors of 1 to 256 KiB."""

import random
from concurrent.futures import ThreadPoolExecutor

import torch


def work(seed: int) -> float:
    sizes = random.Random(seed)
    kept = [torch.zeros(1)] * 16
    for step in range(10_000):
        kept[step % 16] = torch.full((int(256 * 2 ** sizes.uniform(0, 8)),), 1.0 * step) + seed
    return sum(each.sum().item() for each in kept)


torch.set_num_threads(1)
with ThreadPoolExecutor(8) as threads:
    print(sum(threads.map(work, range(8)), 0.0).hex())
