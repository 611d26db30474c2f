"""Trains a small decoder with AdamW."""

import torch
from torch import nn

torch.manual_seed(0)
words, width, length, batch = 16384, 256, 256, 8
layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.1, "gelu", batch_first=True)
embed, head = nn.Embedding(words, width), nn.Linear(width, words)
body = nn.TransformerEncoder(layer, 4)
optimizer = torch.optim.AdamW(nn.ModuleList([embed, body, head]).parameters())
mask = nn.Transformer.generate_square_subsequent_mask(length)
for _ in range(6):
    tokens = torch.randint(words, (batch, length + 1))
    logits = head(body(embed(tokens[:, :-1]), mask, is_causal=True))
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
print(loss.item().hex())
