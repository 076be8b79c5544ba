"""Whether imagery is like what a model learnt, judged from small squares scattered over it."""

from collections.abc import Collection
from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError
from cropcube.reading.images import Image, RasterImage
from cropcube.space.grid import shape_of
from cropcube.space.masks import cut_into_tiles, mask_of, outline
from cropcube.space.windows import Window
from cropcube_models.spec import Normalisation

_TILE, _PROBE, _PROBES, _EVERY = 1024, 64, 64, 5
_BLOCK = 512  # squares that may share a file's block are read together, to decode it once


def probe(image: Image, region: BaseGeometry | None = None) -> NDArray[np.float32]:
    """Reflectance inside a region as (pixel, period, band), NaN where a period is missing."""
    rng, shape = np.random.default_rng(0), shape_of(image.grid)
    tiles = list(cut_into_tiles(region or outline(Window.whole(shape)), shape, _TILE).items())
    sizes = np.array([tile.size if piece is None else piece.area for tile, piece in tiles])
    found = []
    for (tile, piece), count in zip(
        tiles, rng.multinomial(_PROBES, sizes / sizes.sum()), strict=True
    ):
        if not count:
            continue
        inside = mask_of(piece, tile)
        squares = [each for each in tile.tiles(_PROBE, shape) if inside[each.within(tile)].any()]
        drawn = [squares[number] for number in rng.permutation(len(squares))[:count]]
        series = {}
        for block in tile.tiles(_BLOCK, shape):
            if near := [square for square in drawn if square.overlap(block)]:
                tops, lefts, bottoms, rights = zip(*map(astuple, near), strict=True)
                around = Window(min(tops), min(lefts), max(bottoms), max(rights))
                pixels = image.read(around)
                for square in near:
                    rows, columns = np.nonzero(inside[square.within(tile)])
                    held = pixels.crop(square.within(around))
                    series[square] = held.series(rows[::_EVERY], columns[::_EVERY])
        found += [series[square] for square in drawn]
    nothing = np.empty((0, len(image.inputs.periods), len(image.inputs.bands)), np.float32)
    return np.concatenate([nothing, *found])


def observed(series: NDArray[np.float32]) -> NDArray[np.float32]:
    """The clear observations of a probe, as (observation, band)."""
    return series[np.isfinite(series).all(axis=2) & series.any(axis=2)]


def check_depth(image: RasterImage, learnt: Collection[float]) -> None:
    """Raise InputError if an image's scale was only assumed, and cannot be that of `learnt`.

    Sixteen bits may hold 10, 11, 12 or 16, and by its pixels a dim image could be any of them.
    """
    if not (learnt and image.assumed_bits):
        return
    whites = 2.0 ** np.arange(8, 17) - 1
    are_photos = all(np.isclose(scale * whites, 1, rtol=0.01).any() for scale in learnt)
    if are_photos and image.assumed_bits > 8:
        raise InputError(
            f"its values have {image.assumed_bits} bits and no scale, where the model's data are "
            "shares of white; give --scale 1 / its white (0.000489 for 11 bits, 0.000244 for 12, "
            "0.00001526 for 16), or convert it to 8 bits"
        )
    if image.assumed_bits == 8 and max(learnt) < 1e-3 and not are_photos:
        raise InputError(
            "its values have 8 bits and no scale, where the model's data have more; give images "
            "like those, or --scale and --offset to bring it to their range"
        )


def check_scale(series: NDArray[np.float32], learnt: Normalisation, *, guessed: bool) -> None:
    """Raise InputError if probed reflectance is far from what was learnt.

    Cloud, snow, water and desert move some bands or some pixels; a wrong scale moves them all.
    Where the scaling was `guessed`, the milder shift of a forgotten offset is refused too.
    """
    if not len(found := observed(series)):
        return
    mean, std = np.array(learnt.mean), np.array(learnt.std)
    low, high = np.percentile(found, [5, 95], axis=0)
    too_bright = ((low > mean + 3 * std) & (low > 3 * mean)).all()
    too_dark = (high < mean / 4).mean() > 0.8
    lifted = (low > mean + 2 * std).sum() >= 2 and (low > mean - std).all()
    if too_bright or too_dark or (guessed and lifted):
        raise InputError(
            f"its reflectance reads as about {np.median(found):.3g} where the model's data have "
            f"about {mean.mean():.3g}; give --scale and --offset to say how the values are stored "
            "(0.0000275 and -0.2 for raw Landsat Collection 2, 0.0001 and 0 for x 10,000; "
            "for a photo, 0.00392 and 0 if white is 255, 0.00001526 and 0 if it is 65,535)"
        )
