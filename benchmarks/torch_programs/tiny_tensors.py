"""Steps a system of a few numbers."""

import torch

position, speed = torch.ones(4), torch.zeros(4)
for _ in range(100_000):
    speed = speed - position * 0.01
    position = position + speed * 0.01
print(position.sum().item().hex())
