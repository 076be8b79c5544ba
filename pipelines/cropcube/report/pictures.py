"""Small pictures of maps and imagery, as (y, x, RGBA) bytes."""

import math

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from cropcube.reading.datasets import open_dataset
from cropcube.store.cog import rgb
from cropcube_catalog.paths import AnyPath
from cropcube_models.classes import ClassScheme

SIDE = 768
_ZONES_SHOWN = 64

Picture = NDArray[np.uint8]


def map_picture(path: AnyPath) -> Picture:
    """A class COG or mosaic in its own colours, from its overviews."""
    with open_dataset(str(path)) as dataset:
        shrink = max(1, max(dataset.shape) / SIDE)
        shape = tuple(max(1, round(side / shrink)) for side in dataset.shape)
        classes, colors = dataset.read(1, out_shape=shape), dataset.colormap(1)
    palette = np.array([colors[number] for number in range(len(colors))], np.uint8)
    return np.asarray(palette[classes])


def class_picture(classes: NDArray[np.uint8], scheme: ClassScheme) -> Picture:
    colors = [(0, 0, 0, 0), *((*rgb(each.color), 255) for each in scheme.classes)]
    return np.array(colors, np.uint8)[classes]


def true_colour(red_green_blue: NDArray[np.floating]) -> Picture:
    """From (3, y, x) reflectance. NaN is left clear."""
    bright = (np.nan_to_num(red_green_blue) / 0.25).clip(0, 1) ** 0.7
    opaque = np.isfinite(red_green_blue).all(axis=0)
    return np.asarray(np.dstack([*bright, opaque]) * 255, np.uint8)


def histogram_picture(store: AnyPath) -> Picture:
    """A panel for each band, with time across and its bins upwards, from some zones' last year."""
    import zarr

    from cropcube.querying.opening import zarr_store

    stored = zarr.open_array(zarr_store(str(store / "histogram")), mode="r")
    counts = np.asarray(stored[:_ZONES_SHOWN, -1]).sum(axis=0)
    shares = counts / np.maximum(counts.max(axis=2, keepdims=True), 1)
    across = math.ceil(math.sqrt(len(shares)))
    panels = np.pad(shares.swapaxes(1, 2)[:, ::-1], ((0, -len(shares) % across), (1, 1), (1, 1)))
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(panels, len(panels) // across)])
    picture = 255 - sheet.repeat(3, 0).repeat(3, 1)[..., None] * np.array([217, 140, 255, 0])
    return np.asarray(picture, np.uint8)


def trimmed(path: AnyPath) -> Picture:
    """A PNG without its clear border."""
    picture = np.asarray(imagecodecs.png_decode(path.read_bytes()), np.uint8)
    rows, cols = (np.flatnonzero(picture[..., -1].any(axis=axis)) for axis in (1, 0))
    inner = np.s_[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] if len(rows) else ...
    return np.asarray(picture[inner])


def png(picture: Picture) -> bytes:
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(picture)))
