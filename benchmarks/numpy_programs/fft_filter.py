"""A bank of Gaussian low-pass filters over an image."""

import numpy as np

image = np.random.default_rng(0).normal(size=(2048, 2048))
squared = np.fft.fftfreq(2048)[:, None] ** 2 + np.fft.rfftfreq(2048)[None, :] ** 2
energy = 0.0
for width in range(1, 9):
    spectrum = np.fft.rfft2(image) * np.exp(-2 * np.pi**2 * width * squared)
    energy += ((image - np.fft.irfft2(spectrum)) ** 2).mean()
print(f"{energy:.9g}")
