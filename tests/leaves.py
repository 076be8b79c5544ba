"""Simulated leaf spectra with narrow dips at known wavelengths."""

import numpy as np
import pandas as pd

FIELD = np.arange(350.0, 2501.0)
PLANTED = (560, 905, 1335, 1465, 1965, 2200)  # on both sides of the water bands
CROPS = ("corn", "soybean", "wheat", "rice", "okra", "grape", "leek", "kale", "pepper", "turf")


def leaves(count, classes, *, wavelengths=FIELD, dips=PLANTED, depth=0.02, seed=0):
    """Spectra and labels. Dip n belongs to class n, and brightness varies more than any dip."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(count) % classes)
    edge = 0.42 / (1 + np.exp((715 - wavelengths) / 15))
    leaf = 0.08 + 0.05 * np.exp(-(((wavelengths - 550) / 35) ** 2))
    leaf = leaf + edge * np.exp(-(wavelengths - 700).clip(0) / 1400)
    waves = np.array([np.sin(wavelengths / 300 * n + n) for n in range(1, 5)])
    values = leaf * random.normal(1, 0.08, (count, 1)) + random.normal(0, 0.004, (count, 4)) @ waves
    values += random.normal(0, 0.002, values.shape)
    for number, centre in enumerate(dips):
        values[labels == number % classes] -= depth * np.exp(-((wavelengths - centre) ** 2) / 18)
    return values, labels


def wide(values, labels, wavelengths=FIELD):
    frame = pd.DataFrame(values, columns=[f"{wavelength:g}" for wavelength in wavelengths])
    frame.insert(0, "crop", np.array(CROPS)[labels])
    return frame
