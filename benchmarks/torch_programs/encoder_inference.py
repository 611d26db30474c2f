"""Embeds batches of varying sizes and lengths with a transformer encoder."""

import random

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
model = nn.Sequential(nn.Embedding(30000, 384), nn.TransformerEncoder(layer, 6)).eval()
total = 0.0
with torch.inference_mode():
    for _ in range(14):
        tokens = torch.randint(30000, (random.randint(2, 16), random.randint(16, 384)))
        total += model(tokens).mean(1).square().sum().item()
print(total.hex())
