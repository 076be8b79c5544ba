"""What is measured of a map."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cropcube.results import Json
from cropcube.tables.units import per_hectare
from cropcube_catalog.paths import AnyPath

NO_DATA = "no data"
ESTIMATED = ("estimate", "standard_error", "margin", "low", "high")


@dataclass(frozen=True)
class MapResult:
    """`pixels` and `zones` are plain pixel counts, not estimates of area.

    `accuracy` leaves out the `training_pixels`. If it is None, `note` says why. `reference` is what
    it was measured against: "raster", "field data", "sample" (a probability sample) or "". From a
    sample its figures are weighted by area, so that its `confusion` counts must not be pooled, and
    it also holds `overall_margin`, `proportions` (the confusion matrix as shares of the area) and,
    for each class, `users_margin` and `producers_margin`. A margin is half of a 95% interval.

    `hectares` has an entry for the whole area, then one for each zone; none if the map has no CRS:

        zone      None for the whole area
        area      of the ground, mapped or not
        points    labelled sample points in it
        note      why it has no estimate, or ""
        classes   by name, "no data" last, each adding up to `area`:
            pixels, counted    the pixel count and its ground area, which the map's errors bias
            estimate           the bias-adjusted area, or None
            standard_error, margin, low, high    of the estimate, or None
            is_widened         whether they allow for errors that the sample was too small to meet

    `unit` is the one to show people: ha, acre or mu. `notes` qualify the figures, `warnings` the
    map itself. `tables` are files of areas, named from the map's folder unless absolute.
    """

    title: str
    path: AnyPath
    pixels: dict[str, int]
    zones: dict[str, dict[str, int]]
    accuracy: Json | None
    training_pixels: int
    note: str = ""
    reference: str = ""
    hectares: list[Json] = field(default_factory=list)
    unit: str = "ha"
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tables: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class AreaResult:
    """`areas` are as `MapResult.hectares`, but in `unit`."""

    title: str
    path: AnyPath
    unit: str
    areas: list[Json]
    notes: list[str]
    out: AnyPath | None


@dataclass(frozen=True)
class SampleResult:
    """`strata` have a zone, class, pixels, hectares, points and inclusion probability.

    `precision` is the margin to expect for each class, as a share of its area.
    """

    sheet: AnyPath
    design: AnyPath
    points: int
    strata: list[Json]
    precision: dict[str, float]


@dataclass(frozen=True)
class RotationResult:
    """`changes` are pixel counts: zone, from_map, to_map, from, to, pixels, counted and share.

    The zone None is the whole area. `counted` is in `unit`; `share` is of the `from` class.
    """

    title: str
    unit: str
    changes: list[Json]
    notes: list[str]
    tables: list[AnyPath]


def in_unit(entries: Sequence[Json], unit: str) -> list[Json]:
    """Entries of `MapResult.hectares` in ha, acres or mu."""
    factor = per_hectare(unit)

    def scaled(figures: Json) -> Json:
        sizes = (key for key in ("counted", *ESTIMATED) if figures[key] is not None)
        return figures | {key: figures[key] * factor for key in sizes}

    return [
        entry
        | {"area": entry["area"] * factor}
        | {"classes": {name: scaled(figures) for name, figures in entry["classes"].items()}}
        for entry in entries
    ]
