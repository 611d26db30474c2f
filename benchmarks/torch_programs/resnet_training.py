"""Trains a residual network on images with SGD."""

import torch
from torch import nn


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = convolution(inputs, outputs, 3, stride), convolution(outputs, outputs)
        self.body = nn.Sequential(first, nn.ReLU(), second)
        self.shortcut = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


torch.manual_seed(0)
widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
stem = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100)]
model = nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for _ in range(4):
    images, labels = torch.randn(32, 3, 192, 192), torch.randint(100, (32,))
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
print(loss.item().hex())
