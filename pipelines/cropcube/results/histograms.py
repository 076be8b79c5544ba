"""Histograms by zone."""

from dataclasses import dataclass

from cropcube_catalog.paths import AnyPath


@dataclass(frozen=True)
class HistogramResult:
    """What is empty has all-zero counts in the store, which readers take as missing.

    `empty_zones` have no count: no pixel centre, none with enough of the crop, or none clear.
    `uncovered_zones` lie partly outside the mask. They have no crop area, nor their year a total.
    `empty_steps` are the days of the steps at which a band saw no zone at all, by year and band.
    `gaps` counts the other histograms of one zone, year, band and step that are empty.
    """

    path: AnyPath
    outlines: AnyPath
    zones: int
    years: list[int]
    bands: list[str]
    days: list[int]
    bins: int
    pixels: dict[str, int]  # by year, as are the next four
    crop_hectares: dict[str, float]
    empty_zones: dict[str, list[str]]
    uncovered_zones: dict[str, list[str]]
    empty_steps: dict[str, dict[str, list[int]]]
    gaps: int
    outside: dict[str, float]  # by band, the share of clear values beyond the bins
    mask_in_season: bool
    simulated: bool
