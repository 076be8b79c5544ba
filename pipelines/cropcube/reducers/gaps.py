"""Filling gaps through time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.compiled import compiled


@compiled
def fill_gaps(
    values: NDArray[Any],
    fill: int,
    days: NDArray[np.float64],
    longest: int,
    flags: NDArray[np.uint8],
) -> None:
    """Interpolate (period, pixel) in place, linearly in `days`, and set `flags` where it did.

    Only gaps of up to `longest` periods with a value on both sides are filled.
    """
    last = np.full(values.shape[1], -1, np.int32)
    for period in range(len(values)):
        for at in range(values.shape[1]):
            if values[period, at] == fill:
                continue
            before = last[at]
            if before >= 0 and period - before - 1 <= longest:
                start = np.float64(values[before, at])
                for gap in range(before + 1, period):
                    share = (days[gap] - days[before]) / (days[period] - days[before])
                    values[gap, at] = np.floor(start + (values[period, at] - start) * share + 0.5)
                    flags[gap, at] = 1
            last[at] = period
