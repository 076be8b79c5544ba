"""Moving imagery in time, so that its crops are at the stages that a model knows."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from cropcube_models.features import resample, tensor
from cropcube_models.inference.windows import relative_to
from cropcube_models.pixels import Pixels
from cropcube_models.season import Floats

BLOCK = 64  # the season differs by hours from one such square to the next

_SHARPNESS = 2.0  # a field greens up in less than a period, which a straight line would blur


def aligned(
    pixels: Pixels, corner: tuple[int, int], positions: Callable[[float, float], Floats]
) -> Pixels:
    """`positions(row, column)` gives the fractional periods to read at a place on the whole grid.

    `corner` is where `pixels` start on that grid, so the result does not depend on the tiling.
    """
    values, valid = pixels.values.copy(), pixels.valid()
    held = tuple(slice(at, at + size) for at, size in zip(corner, pixels.shape, strict=True))
    missing = np.nan if values.dtype.kind == "f" else pixels.nodata
    for top, left in product(*(range(s.start - s.start % BLOCK, s.stop, BLOCK) for s in held)):
        square = slice(max(top, corner[0]), top + BLOCK), slice(max(left, corner[1]), left + BLOCK)
        place = (..., *relative_to(square, (held[0], held[1])))
        present = valid[place][:, None]
        planes = np.concatenate([np.where(present, values[place], 0), present], 1, dtype=np.float32)
        at = positions(top + BLOCK / 2, left + BLOCK / 2).astype(np.float32)
        cpu = torch.device("cpu")
        moved = resample(tensor(planes[None], cpu), tensor(at[None], cpu), _SHARPNESS)[0].numpy()
        spectra = moved[:, :-1] if values.dtype.kind == "f" else moved[:, :-1].round()
        values[place] = np.where(moved[:, -1:] > 0, spectra, missing or 0)
    return replace(pixels, values=values)
