"""A body in orbit, in vectors of three numbers."""

import numpy as np

position, velocity = np.array([1.0, 0.0, 0.0]), np.array([0.0, 1.0, 0.1])
for _ in range(100_000):
    velocity = velocity - 0.001 * position / (position * position).sum() ** 1.5
    position = position + 0.001 * velocity
print(f"{position[0]:.9g}")
