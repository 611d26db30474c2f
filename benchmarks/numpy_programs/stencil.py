"""Heat spreading over a plate: an explicit five-point stencil."""

import numpy as np

plate = np.zeros((3000, 3000))
plate[0] = 100
for _ in range(12):
    middle = plate[1:-1, 1:-1]
    curvature = plate[2:, 1:-1] + plate[:-2, 1:-1] + plate[1:-1, 2:] + plate[1:-1, :-2] - 4 * middle
    plate[1:-1, 1:-1] = middle + 0.2 * curvature
print(f"{plate.sum():.9g}")
