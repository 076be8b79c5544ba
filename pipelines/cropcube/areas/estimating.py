"""From a labelled probability sample to a map's accuracy and areas, with intervals."""

from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.areas import figures
from cropcube.areas.labelled import Labelled
from cropcube.areas.tally import Tally
from cropcube.engines.results import StartPool
from cropcube.results import Json
from cropcube.results.maps import MapResult
from cropcube_models.estimation import (
    FEWEST_POINTS,
    StratifiedSample,
    class_shares,
    sample_accuracy,
)


@dataclass(frozen=True, eq=False)
class _Points:
    sample: StratifiedSample
    reference: NDArray[np.uint8]
    mapped: NDArray[np.uint8]
    zone: NDArray[np.int64]  # from 1
    is_same_map: bool  # as the one that was sampled
    takes_in_unmapped: bool


def estimated(
    result: MapResult, counts: Tally, labelled: Labelled, start_pool: StartPool
) -> MapResult:
    """`result` with the sample's figures. The sample has no flaw or shortage."""
    map, design, notes = counts.map, labelled.design, [*result.notes]
    rows, cols = map.pixels_at(design.lonlat)
    mapped = map.at(rows, cols, start_pool)
    numbers = np.array([stratum.number for stratum in design.strata])
    pixels = np.array([stratum.pixels for stratum in design.strata])
    areas = np.array([stratum.hectares for stratum in design.strata])
    kept = labelled.classes > 0
    is_short = StratifiedSample(design.stratum[kept], pixels, areas).is_short
    if is_short.any():
        kept &= numbers[design.stratum] > 0
        pixels, areas = pixels * (numbers > 0), areas * (numbers > 0)
        notes.append("unmapped land has too few labelled points to be shared among the classes")
    is_same_map = (
        design.scheme.names == map.names
        and np.array_equal(mapped, numbers[design.stratum])
        and np.allclose(
            np.bincount(numbers, [s.hectares for s in design.strata], len(map.names) + 1),
            counts.hectares.sum(axis=(0, 2)),
            rtol=1e-6,
        )
    )
    if not is_same_map and len(design.strata) > 1:
        notes.append("the map is not the one that was sampled; the sample keeps its own strata")
    rows, cols = rows[kept], cols[kept]
    zone = np.zeros(len(rows), np.int64)
    tree = shapely.STRtree(list(counts.area.zones.values()))
    point, holder = tree.query(shapely.points(cols + 0.5, rows + 0.5), predicate="intersects")
    np.maximum.at(zone, point, holder + 1)
    sample = StratifiedSample(design.stratum[kept], pixels, areas, design.hectares[kept])
    reference, mapped = labelled.classes[kept], mapped[kept]
    points = _Points(sample, reference, mapped, zone, is_same_map, not is_short.any())

    whole, *zones = result.hectares
    sampled = whole["area"] * areas.sum() / sum(stratum.hectares for stratum in design.strata)
    whole = figures.with_estimates(whole, class_shares(sample, reference, len(map.names)), sampled)
    is_by_class = all(stratum.zone is None for stratum in design.strata)
    entries: list[Json] = [whole | {"points": len(reference)}]
    entries += [_of_zone(e, n, counts, points, is_by_class) for n, e in enumerate(zones, 1)]
    if any(size["is_widened"] for entry in entries for size in entry["classes"].values()):
        notes.append(
            "some intervals are widened, because a stratum showed no error in too few points to "
            "rule one out; label more"
        )

    # To drop these points from the areas too would leave their ground out of the sample, and the
    # areas do not rest on the map being right. Accuracy is that of the remaining ground.
    is_seen = map.is_trained_on(rows, cols) & (mapped > 0)
    if is_seen.any():
        notes.append(f"the {is_seen.sum():,} points on training ground count for area only")
    accuracy, note, fair = None, "", mapped * ~is_seen
    if np.count_nonzero(fair) >= FEWEST_POINTS:
        accuracy = sample_accuracy(sample, reference, fair, map.names)
    else:
        note = f"fewer than {FEWEST_POINTS} sample points are mapped and off the training ground"
    return replace(
        result,
        accuracy=accuracy,
        training_pixels=int(is_seen.sum()),
        note=note,
        reference="sample",
        hectares=entries,
        notes=notes,
    )


def _of_zone(entry: Json, number: int, counts: Tally, points: _Points, is_by_class: bool) -> Json:
    inside, n_classes = points.zone == number, len(counts.map.names)
    entry = entry | {"points": int(inside.sum())}
    if inside.sum() < FEWEST_POINTS:
        note = f"too few sample points: an interval needs {FEWEST_POINTS} in the zone"
        return entry | {"note": note}
    if not (points.takes_in_unmapped or points.is_same_map):
        return entry | {"note": "the sample does not cover the unmapped land; label its points"}
    pixels, areas = counts.pixels[number].sum(axis=1), counts.hectares[number].sum(axis=1)
    if not points.takes_in_unmapped:
        pixels[0], areas[0] = 0, 0
    if points.is_same_map and is_by_class:
        # A stratum's points in a zone are a random sample of its part there, whose size is known.
        sizes = np.broadcast_to(points.sample.sizes, inside.shape)[inside]
        own = StratifiedSample(points.mapped[inside], pixels, areas, sizes)
        if not own.is_short.any():
            shares = class_shares(own, points.reference[inside], n_classes)
            return figures.with_estimates(entry, shares, float(areas.sum()))
    shares = class_shares(points.sample, points.reference, n_classes, inside)
    return figures.with_estimates(entry, shares, float(areas.sum()))
