"""Area and accuracy from a stratified random sample, with standard errors.

These are the estimators of Stehman (2014). Where the strata are the map's classes they are those
of Olofsson et al. (2014), with the finite population correction that the latter leave out.

They give a stratum no variance if its points all agree, however few they are, so a rare crop that
was missed in a large stratum gets far too narrow an interval. Where a single differing point would
move the estimate out of its interval, the variance here is raised by that of one such point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube_models.accuracy import Accuracy, confusion

Z95 = 1.959963984540054
FEWEST_POINTS = 30  # for an interval that rests on the normal distribution

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """NaN where the sample holds nothing to estimate from."""

    value: float
    standard_error: float
    is_widened: bool = False

    @property
    def margin(self) -> float | None:
        """Half of the 95% interval."""
        return None if math.isnan(self.standard_error) else Z95 * self.standard_error

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.standard_error * factor, self.is_widened)


@dataclass(frozen=True, eq=False)
class StratifiedSample:
    """Pixels drawn with equal chances within each stratum."""

    stratum: NDArray[Any]  # of each point, from 0
    pixels: NDArray[Any]  # of each stratum
    areas: Floats  # of each stratum
    sizes: Floats | float = 1.0  # the ground area of each point's pixel, where that varies

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.stratum, minlength=len(self.pixels))

    @property
    def is_short(self) -> NDArray[np.bool_]:
        """The strata that have too few points for a variance. The estimates need there be none."""
        return np.asarray(self.counts < np.minimum(2, self.pixels))

    @cached_property
    def weights(self) -> Floats:
        """The area that each point stands for."""
        sizes = np.broadcast_to(self.sizes, self.stratum.shape)
        return np.asarray(sizes * self.areas[self.stratum] / self._sums(sizes)[self.stratum])

    def ratio(
        self,
        part: NDArray[np.bool_],
        whole: NDArray[np.bool_],
        reach: NDArray[np.bool_] | None = None,
    ) -> Estimate:
        """The share of the area where `whole` holds in which `part` holds too.

        `reach` marks the points that another label would have put in `whole`, if there are any.
        """
        if not whole.any():
            return Estimate(math.nan, math.nan)
        area = self.weights[whole].sum()
        share = self.weights[part & whole].sum() / area
        residuals = (part - share) * whole
        means = self._sums(self.weights * residuals)[self.stratum] / self.areas[self.stratum]
        squares = self._sums((self.weights * (residuals - means)) ** 2)
        n = self.counts
        factors = (1 - n / np.maximum(self.pixels, n + (n == 0))) * n / np.maximum(n - 1, 1)
        variance, point = factors @ squares, self.areas / np.maximum(n, 1)
        is_silent = (squares < 1e-12 * point**2) & (
            self._sums(whole if reach is None else reach) > 0
        )
        unseen = (point**2 * factors)[is_silent].max(initial=0)
        is_widened = bool(unseen > Z95**2 * variance)
        error = np.sqrt(variance + unseen * is_widened) / area
        return Estimate(float(share), float(error), is_widened)

    def _sums(self, values: NDArray[Any]) -> Floats:
        return np.asarray(np.bincount(self.stratum, values, len(self.pixels)), np.float64)


def class_shares(
    sample: StratifiedSample,
    reference: NDArray[Any],
    n_classes: int,
    inside: NDArray[np.bool_] | None = None,
) -> list[Estimate]:
    """Each class's share of the whole area, or of the part that holds the points `inside`."""
    inside = np.ones(len(reference), bool) if inside is None else inside
    return [sample.ratio(reference == number, inside) for number in range(1, n_classes + 1)]


def sample_accuracy(
    sample: StratifiedSample, reference: NDArray[Any], mapped: NDArray[Any], names: Sequence[str]
) -> dict[str, Any]:
    """`Accuracy.to_json` weighted by area, with margins, over ground where `mapped` is not 0."""
    side, counted = len(names) + 1, mapped > 0
    cells = np.bincount(reference.astype(np.intp) * side + mapped, sample.weights, side**2)
    matrix = cells.reshape(side, side)[1:, 1:]
    matrix = matrix / matrix.sum()
    figures = Accuracy.from_confusion(np.rint(matrix * 2**52), names).to_json()
    counts = confusion(reference, mapped, len(names))
    is_right = reference == mapped
    figures |= {
        "pixels": int(counts.sum()),
        "confusion": counts.tolist(),
        "proportions": matrix.tolist(),
        "overall_margin": sample.ratio(is_right, counted).margin,
    }
    for number, name in enumerate(names, 1):
        figures["classes"][name] |= {
            "users_margin": sample.ratio(is_right, mapped == number).margin,
            "producers_margin": sample.ratio(
                is_right, counted & (reference == number), counted
            ).margin,
        }
    return figures
