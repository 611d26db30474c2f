"""Segments images of varying sizes with a U-Net."""

import random

import torch
from torch import nn


def stage(inputs: int, outputs: int) -> nn.Module:
    first, second = (
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.Conv2d(outputs, outputs, 3, padding=1),
    )
    return nn.Sequential(first, nn.BatchNorm2d(outputs), nn.ReLU(), second, nn.ReLU()).eval()


torch.manual_seed(0)
random.seed(0)
down = [stage(3, 32), stage(32, 64), stage(64, 128)]
up = [stage(128 + 64, 64), stage(64 + 32, 32)]
head = nn.Conv2d(32, 8, 1)
total = 0.0
with torch.inference_mode():
    for _ in range(6):
        x = down[0](torch.rand(2, 3, 32 * random.randint(6, 18), 32 * random.randint(6, 18)))
        skipped = []
        for each in down[1:]:
            skipped.append(x)
            x = each(nn.functional.max_pool2d(x, 2))
        for each in up:
            x = each(torch.cat([nn.functional.interpolate(x, scale_factor=2), skipped.pop()], 1))
        total += head(x).softmax(1)[:, 0].mean().item()
print(total.hex())
