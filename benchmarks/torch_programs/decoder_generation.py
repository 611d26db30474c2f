"""Generates text greedily from prompts of varying lengths, with a key-value cache that grows."""

import random

import torch
from torch import nn

WIDTH, HEADS, WORDS = 256, 4, 8192


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.project, self.mix = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 768), nn.SiLU(), nn.Linear(768, WIDTH))

    def forward(self, x: torch.Tensor, cache: list[torch.Tensor]) -> torch.Tensor:
        query, *new = (
            self.project(self.norm(x)).view(len(x), -1, 3, HEADS, 64).permute(2, 0, 3, 1, 4)
        )
        is_prompt = not cache
        cache[:] = (
            new if is_prompt else [torch.cat(pair, 2) for pair in zip(cache, new, strict=True)]
        )
        seen = nn.functional.scaled_dot_product_attention(query, *cache[:2], is_causal=is_prompt)
        x = x + self.mix(seen.transpose(1, 2).flatten(2))
        return torch.add(x, self.mlp(self.norm(x)))


torch.manual_seed(0)
random.seed(0)
embed, head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
layers = [Layer() for _ in range(6)]
total = 0
with torch.inference_mode():
    for _ in range(3):
        tokens = torch.randint(WORDS, (16, random.randint(128, 512)))
        caches: list[list[torch.Tensor]] = [[] for _ in layers]
        for _ in range(40):
            x = embed(tokens)
            for layer, cache in zip(layers, caches, strict=True):
                x = layer(x, cache)
            tokens = head(x[:, -1:]).argmax(-1)
            total += int(tokens.sum())
print(total)
