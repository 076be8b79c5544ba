"""Counts and estimates as the plain entries of `MapResult.hectares`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cropcube.areas.tally import Tally
from cropcube.results import Json
from cropcube.results.maps import ESTIMATED, NO_DATA
from cropcube_models.estimation import Z95, Estimate


def by_zone(counts: Tally, values: NDArray[Any]) -> dict[str | None, NDArray[Any]]:
    """The whole area, as None, and then each zone."""
    return {None: values.sum(axis=0), **dict(zip(counts.area.zones, values[1:], strict=True))}


def by_name(names: Sequence[str], values: NDArray[Any]) -> dict[str, Any]:
    """From values by class number."""
    named = dict(zip(names, values[1:].tolist(), strict=True))
    return named | {NO_DATA: named.get(NO_DATA, 0) + values[0].item()}


def counted(counts: Tally, note: str) -> list[Json]:
    """Entries with no estimates. `note` says why."""
    names, entries = counts.map.names, []
    blank = {**dict.fromkeys(ESTIMATED), "is_widened": False}
    pixels = by_zone(counts, counts.pixels.sum(axis=2))
    for zone, hectares in by_zone(counts, counts.hectares.sum(axis=2)).items():
        sizes = by_name(names, hectares)
        classes = {
            name: {"pixels": count, "counted": sizes[name], **blank}
            for name, count in by_name(names, pixels[zone]).items()
        }
        area = float(hectares.sum())
        entries.append({"zone": zone, "area": area, "points": 0, "note": note, "classes": classes})
    return entries


def with_estimates(entry: Json, shares: Sequence[Estimate], sampled: float) -> Json:
    """`shares` are of the `sampled` hectares. What is left of the area stays "no data"."""
    classes = dict(entry["classes"])
    rest = float(np.round(entry["area"] - sampled, 6)) + 0.0
    classes[NO_DATA] = classes[NO_DATA] | {"estimate": rest}
    for name, share in zip(classes, shares, strict=False):
        area = share.times(sampled)
        margin = Z95 * area.standard_error
        low, high = max(0.0, area.value - margin), min(sampled, area.value + margin)
        values = zip(ESTIMATED, (area.value, area.standard_error, margin, low, high), strict=True)
        classes[name] = classes[name] | dict(values) | {"is_widened": area.is_widened}
    return entry | {"note": "", "classes": classes}
