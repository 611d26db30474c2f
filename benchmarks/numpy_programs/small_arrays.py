"""Springs in arrays of 1 KiB, the smallest that go to the pool, where its cost shows most."""

import numpy as np

position, velocity = np.linspace(0, 1, 128), np.zeros(128)
for _ in range(200_000):
    velocity = velocity - 0.001 * position
    position = position + 0.001 * velocity
print(f"{position.sum():.9g}")
