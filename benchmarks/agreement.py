"""Check that two commands computed the same thing, before comparing their speed."""

from pathlib import Path

import numpy as np
import xarray as xr


def equal_share(ours: Path, theirs: Path) -> float:
    """The share of values that agree to one stored unit, over every variable of `theirs`.

    One unit allows for rounding the median of an even count up or down. Missing equals missing.

    Raises:
        ValueError: The two are not on the same grid.
    """
    first = xr.open_zarr(ours, mask_and_scale=False, chunks=None)
    second = xr.open_zarr(theirs, mask_and_scale=False, chunks=None, consolidated=False)
    equal = total = 0
    for name, other in second.data_vars.items():
        mine = first[name]
        if mine.shape != other.shape or not all(
            np.allclose(mine[axis], other[axis], rtol=0, atol=0.1) for axis in "xy"
        ):
            raise ValueError(f"{name} is on different grids in {ours} and {theirs}")
        tolerance = 1 if "scale_factor" in other.attrs else 0
        difference = mine.to_numpy().astype(np.int32)
        difference -= other.to_numpy()
        equal += int(np.count_nonzero(np.abs(difference, out=difference) <= tolerance))
        total += difference.size
    return equal / total
