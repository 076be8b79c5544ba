"""How many points each stratum needs for areas of a wanted precision.

Strata are a map's classes, with its unmapped land first.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cropcube_models.errors import ModelError
from cropcube_models.estimation import FEWEST_POINTS, Z95

MAX_POINTS = 100_000
DECLARED = ("random", "stratified")  # the designs of samples that were drawn elsewhere
_FLOOR, _UNMAPPED_FLOOR = 50, 10  # Olofsson et al. advise 50 to 100 for a rare class
_RARE = 0.01  # a class with less of the area would need tens of thousands of points


@dataclass(frozen=True)
class Wanted:
    """`size` points, or enough for a 95% margin of `precision` times each crop's area.

    `accuracy` is the user's accuracy to plan for. A wrong guess costs precision, never bias.
    """

    precision: float | None = None
    size: int | None = None
    accuracy: float = 0.8

    def __post_init__(self) -> None:
        if self.precision is not None and self.size is not None:
            raise ModelError("give a sample's precision or its size, not both")
        if self.precision is not None and not 0 < self.precision < 1:
            raise ModelError(f"precision is a share, such as 0.05 for 5%, not {self.precision}")
        if self.size is not None and not FEWEST_POINTS <= self.size <= MAX_POINTS:
            raise ModelError(
                f"a sample has {FEWEST_POINTS} to {MAX_POINTS:,} points, not {self.size}"
            )
        if not 0 < self.accuracy < 1:
            raise ModelError(f"accuracy is a share, such as 0.8, not {self.accuracy}")


def allocate(
    pixels: NDArray[np.int64], crops: NDArray[np.bool_], wanted: Wanted
) -> NDArray[np.int64]:
    """Points for each stratum. `crops` marks the classes that the precision is meant for."""
    if not pixels.any():
        return pixels.copy()
    floor = np.array([_UNMAPPED_FLOOR, *[_FLOOR] * len(crops)])
    loads, areas = _anticipated(pixels, wanted.accuracy)
    is_common = areas >= min(_RARE * areas.sum(), areas.max())
    aimed = crops & is_common if (crops & is_common).any() else is_common
    # The variance of each aimed class over what it may be is the sum of needs / points.
    needs = loads[:, aimed] / ((wanted.precision or 0.1) * areas[aimed] / Z95) ** 2
    # Neyman's allocation for several constraints at once, by Chromy's iteration.
    weights = np.ones(needs.shape[1])
    for _ in range(100):
        shape = np.sqrt(needs @ weights) + 1e-9
        excess = (needs / shape[:, None]).sum(axis=0)
        weights *= (excess / excess.max()) ** 2 if excess.any() else 1
    if wanted.size is None:
        points = np.maximum(np.ceil(shape * excess.max()), floor)
        return np.asarray(np.minimum(points, pixels), np.int64)

    strata = int(np.count_nonzero(pixels))
    if wanted.size < 2 * strata:
        raise ModelError(f"{strata} strata need at least {2 * strata} points; raise the size")
    points = np.minimum(np.minimum(floor, max(2, wanted.size // (2 * strata))), pixels)
    for _ in range(min(wanted.size, pixels.sum()) - points.sum()):
        gains = np.where(points < pixels, shape / (points + 0.5), -1)
        points[gains.argmax()] += 1
    return np.asarray(points, np.int64)


def expected_precision(
    pixels: NDArray[np.int64], points: NDArray[np.int64], accuracy: float
) -> NDArray[np.float64]:
    """Each class's margin over its area, NaN if it has none, from (zone, stratum) counts."""
    variances, areas = np.zeros((2, pixels.shape[1] - 1))
    for sizes, drawn in zip(pixels, points, strict=True):
        loads, expected = _anticipated(sizes, accuracy)
        variances += ((1 - drawn / np.maximum(sizes, 1)) / np.maximum(drawn, 1)) @ loads
        areas += expected
    return np.asarray(Z95 * np.sqrt(variances) / np.where(areas > 0, areas, np.nan))


def _anticipated(
    pixels: NDArray[np.int64], accuracy: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """(stratum, class) variances of area from a single point, and the classes' areas.

    The rarest class has the given accuracy, and two classes lose equal areas to each other, in
    proportion to both their sizes. Unmapped land is like the rest.
    """
    mapped = pixels[1:] if pixels[1:].any() else np.ones(len(pixels) - 1)
    shares = mapped / mapped.sum()
    if shares.max() == 1:  # a map of one class may still be wrong
        shares = accuracy * shares + (1 - accuracy) * (1 - shares) / (len(shares) - 1)
    wrong = min(1, (1 - accuracy) / (1 - shares[shares > 0].min()))
    chances = np.vstack([shares, wrong * shares + (1 - wrong) * np.eye(len(shares))])
    return pixels[:, None].astype(float) ** 2 * chances * (1 - chances), pixels @ chances
