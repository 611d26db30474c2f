"""The same for the smallest tensors that enter the pool."""

import torch

position, speed = torch.ones(256), torch.zeros(256)
for _ in range(100_000):
    speed = speed - position * 0.01
    position = position + speed * 0.01
print(position.sum().item().hex())
