"""Prices options on ten million simulated paths."""

import torch

torch.manual_seed(0)
price, noise = torch.full((10_000_000,), 100.0), torch.randn(10_000_000)
total = 0.0
for step in range(25):
    price = price * torch.exp(0.0002 + 0.01 * noise.roll(7919 * step))
    total += (price - 100).clamp(min=0).mean().item()
print(total.hex())
