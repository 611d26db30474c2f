"""Trains a small network, and keeps by mistake a tensor from every step.

Find the line: devhal run --snapshot train.json training_memory.py && devhal view train.json
"""

from __future__ import annotations

import numpy as np

from devhal import Tensor, ops

BATCH, WIDTH, LAYERS, STEPS = 1024, 512, 6, 6
RATE = 2e-6


def make_weights(random: np.random.Generator) -> list[Tensor]:
    scale = np.float32(WIDTH**-0.5)
    shape = (WIDTH, WIDTH)
    return [Tensor(random.standard_normal(shape, np.float32) * scale) for _ in range(LAYERS)]


def forward(weights: list[Tensor], batch: Tensor) -> list[Tensor]:
    activations = [batch]
    for weight in weights:
        activations.append(ops.relu(activations[-1] @ weight))
    return activations


def backward(weights: list[Tensor], activations: list[Tensor], error: Tensor) -> list[Tensor]:
    gradients = []
    for weight in reversed(weights):
        output = activations.pop()
        error = error * (output / ops.maximum(output, 1e-30))
        gradients.append(ops.matmul(activations[-1], error, transpose_a=True))
        error = ops.matmul(error, weight, transpose_b=True)
    return gradients[::-1]


def main() -> None:
    random = np.random.default_rng(0)
    weights, errors = make_weights(random), []
    for step in range(STEPS):
        batch = Tensor(random.random((BATCH, WIDTH), np.float32))
        activations = forward(weights, batch)
        errors.append(activations[-1] - batch)  # Only its sum of squares was needed.
        for weight, gradient in zip(
            weights, backward(weights, activations, errors[-1]), strict=True
        ):
            weight -= RATE * gradient
        print(f"step {step}: loss {ops.sum(errors[-1] * errors[-1]).asnumpy() / BATCH:.2f}")


if __name__ == "__main__":
    main()
