"""Lloyd's algorithm, with distances by broadcasting."""

import numpy as np

points = np.random.default_rng(0).normal(size=(100_000, 16))
centres = points[:10]
for _ in range(10):
    distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
    nearest = distances.argmin(axis=1)
    centres = np.array([points[nearest == k].mean(axis=0) for k in range(len(centres))])
print(f"{distances.min(axis=1).sum():.9g}")
