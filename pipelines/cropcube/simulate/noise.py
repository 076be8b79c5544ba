"""Random numbers that depend only on where they are, and fast random pictures."""

import zlib
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Coordinates = NDArray[np.float64]

_PERIOD = 256


def generator(*keys: object) -> np.random.Generator:
    """A generator that is the same for the same keys in every process, unlike `hash`."""
    return np.random.default_rng([zlib.crc32(str(key).encode()) for key in keys])


def draw(purpose: str, *keys: ArrayLike) -> Coordinates:
    """A uniform number in [0, 1) for each combination of the broadcast integer keys."""
    state = np.array([zlib.crc32(purpose.encode())], np.uint64)
    for key in keys:
        state = (state ^ np.asarray(key).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(32)
    return (state >> np.uint64(11)) / 2.0**53


@lru_cache(maxsize=32)
def _knots(purpose: str, seed: int) -> Floats:
    wrapped = np.arange(_PERIOD + 1) % _PERIOD
    return (2 * draw(purpose, seed, wrapped[:, None], wrapped) - 1).astype(np.float32).ravel()


def relief(purpose: str, seed: int, x: Coordinates, y: Coordinates) -> Floats:
    """A continuous surface between -1 and 1, with bumps one unit of `x` and `y` wide."""
    knots = _knots(purpose, seed)
    column, row = np.floor(x), np.floor(y)
    across, down = (x - column).astype(np.float32), (y - row).astype(np.float32)
    at = (row.astype(np.intp) & _PERIOD - 1) * (_PERIOD + 1) + (
        column.astype(np.intp) & _PERIOD - 1
    )
    upper, lower = knots.take(at), knots[_PERIOD + 1 :].take(at)
    upper += (knots[1:].take(at) - upper) * across
    lower += (knots[_PERIOD + 2 :].take(at) - lower) * across
    surface: Floats = upper + (lower - upper) * down
    return surface


@lru_cache(maxsize=1)
def _normals() -> Floats:
    return generator("grain").standard_normal(1 << 19, np.float32)


def grain(rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
    """Standard normal noise. Rows are cut from one pool, which is far faster than drawing it."""
    runs = sliding_window_view(_normals(), shape[1])
    return runs[rng.integers(len(runs), size=shape[0])]


def fractal(rng: np.random.Generator, shape: tuple[int, int], octaves: int) -> Floats:
    """A cloud-like surface of about unit spread, with features of 2 to 2**octaves pixels."""
    height, width = shape
    # Structure in clouds grows as the cube root of distance or a little faster.
    decay = 2**-0.45
    surface = np.zeros(((height >> octaves) + 4, (width >> octaves) + 4), np.float32)
    for octave in range(octaves):
        surface += grain(rng, (surface.shape[0], surface.shape[1])) * (0.8 * decay**octave)
        left = octaves - octave - 1
        surface = _doubled(surface)[: (height >> left) + 4, : (width >> left) + 4]
    return surface[:height, :width]


def _doubled(surface: Floats) -> Floats:
    """Twice the resolution by corner cutting, which leaves no creases at the old samples."""
    height, width = surface.shape
    wide = np.empty((height, 2 * width - 2), np.float32)
    step = np.diff(surface, axis=1) / 4
    np.add(surface[:, :-1], step, out=wide[:, 0::2])
    np.subtract(surface[:, 1:], step, out=wide[:, 1::2])
    tall = np.empty((2 * height - 2, 2 * width - 2), np.float32)
    step = np.diff(wide, axis=0) / 4
    np.add(wide[:-1], step, out=tall[0::2])
    np.subtract(wide[1:], step, out=tall[1::2])
    return tall
