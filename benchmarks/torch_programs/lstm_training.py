"""Trains a recurrent language model on batches of varying lengths."""

import random

import torch
from torch import nn

torch.manual_seed(0)
random.seed(0)
words, width = 10000, 256
embed, body, head = nn.Embedding(words, width), nn.LSTM(width, width, 2), nn.Linear(width, words)
parameters = list(nn.ModuleList([embed, body, head]).parameters())
optimizer = torch.optim.Adam(parameters)
for _ in range(12):
    tokens = torch.randint(words, (random.randint(20, 120), 32))
    logits = head(body(embed(tokens[:-1]))[0])
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[1:].flatten())
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(parameters, 1.0)
    optimizer.step()
print(loss.item().hex())
