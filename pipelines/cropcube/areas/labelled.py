"""A labelled probability sample, joined again to its design."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from cropcube.areas import zones
from cropcube.areas.design import POINT_ID, SUFFIX, Design, Stratum, find_design
from cropcube.areas.tally import Tally
from cropcube.engines.results import StartPool
from cropcube.errors import InputError
from cropcube.reading.field_data import FieldData
from cropcube_catalog.paths import AnyPath
from cropcube_models.estimation import FEWEST_POINTS

_MOST_SKIPPED = 0.1
_SAME_PLACE = 1e-4  # degrees, about 10 m


@dataclass(frozen=True, eq=False)
class Labelled:
    """`classes` has 0 for a point of the design with no label. `flaw` bars any estimate."""

    design: Design
    classes: NDArray[np.uint8]
    notes: list[str]
    flaw: str = ""

    def shortage(self) -> str:
        """Why there are too few labels for an estimate, if there are."""
        strata = self.design.stratum[self.classes > 0]
        if len(strata) < FEWEST_POINTS:
            return (
                f"{len(strata)} sample points are labelled, and an interval needs {FEWEST_POINTS}"
            )
        counts = np.bincount(strata, minlength=len(self.design.strata))
        for stratum, count in zip(self.design.strata, counts, strict=True):
            if stratum.number and count < min(2, stratum.pixels):
                name = self.design.scheme.names[stratum.number - 1]
                where = f" in {stratum.zone}" if stratum.zone else ""
                return f"the stratum {name}{where} has under two labelled points"
        return ""


def design_of(data: FieldData, given: AnyPath | None, map_folder: AnyPath) -> Design | None:
    """The design that the sheet's ids name, looked for beside the sheet and beside the map."""
    names = Counter(match[1] for match in _ids(data) if match)
    if len(names) > 1:
        raise InputError(f"{data.path} mixes the samples {' and '.join(names)}; keep one a file")
    if given:
        if (design := Design.load(given)).name not in names:
            raise InputError(f"the ids in {data.path} are not those of {given}; use its own design")
        return design
    if not names:
        return None
    if found := find_design(next(iter(names)), [data.path.parent, map_folder]):
        return found
    raise InputError(
        f"{data.path} is a stratified sample, but its *{SUFFIX} is not beside it or the map; "
        "put it there, or name it with the design option"
    )


def joined(data: FieldData, classes: NDArray[np.uint8], design: Design) -> Labelled:
    """Rows may be in any order, and missing. Raises InputError if one is not the drawn point."""
    numbers = np.array([int(match[2]) - 1 if match else -1 for match in _ids(data)])
    known = (numbers >= 0) & (numbers < len(design.stratum))
    rows, numbers, classes = data.table.frame.index[known], numbers[known], classes[known]
    given = shapely.get_coordinates(shapely.centroid(data.geometries[known]))
    drawn = design.lonlat[numbers]
    # A spreadsheet saves as few decimals as it shows.
    places = [drawn, *(drawn.round(decimals) for decimals in (1, 2, 3))]
    is_there = (np.abs(np.array(places) - given) < _SAME_PLACE).any(axis=0).all(axis=1)
    if not is_there.all():
        raise InputError(
            f"row {rows[is_there.argmin()]} of {data.path} is not where its id was drawn; label "
            "each point in its own place, and sort whole rows only"
        )
    labels = np.zeros(len(design.stratum), np.uint8)
    np.maximum.at(labels, numbers, classes)
    if (differs := (classes > 0) & (labels[numbers] != classes)).any():
        raise InputError(
            f"the id in row {rows[differs.argmax()]} of {data.path} has two different labels; "
            "keep one"
        )
    notes, flaw = [], ""
    if not known.all():
        notes.append(f"{(~known).sum():,} rows that were not drawn with the sample are left out")
    # The order is random, so to stop early is to draw a smaller sample. To skip is not.
    reached = int(np.flatnonzero(labels).max(initial=-1)) + 1
    is_due = np.array([stratum.number > 0 for stratum in design.strata])[design.stratum]
    is_due |= labels[~is_due].any()  # unmapped land may be left out whole, and stays "no data"
    skipped = np.count_nonzero((is_due & (labels == 0))[:reached])
    if 0 < reached < len(labels):
        notes.append(
            f"labelling stopped at point {reached:,} of {len(labels):,}, which is unbiased"
        )
    if skipped > _MOST_SKIPPED * is_due[:reached].sum():
        flaw = (
            f"{skipped:,} of the first {reached:,} points have no label, and with over "
            f"{_MOST_SKIPPED:.0%} skipped the rest are no probability sample; label them in order"
        )
    elif skipped:
        notes.append(f"{skipped:,} skipped points are taken to be like the others of their strata")
    return Labelled(design, labels, notes, flaw)


def declared(
    data: FieldData, classes: NDArray[np.uint8], counts: Tally, kind: str, start_pool: StartPool
) -> Labelled:
    """Points that the user drew at random, over the whole area or within this map's classes."""
    if (shapely.get_type_id(data.geometries) != shapely.GeometryType.POINT).any():
        raise InputError(f"{data.path} holds more than single points, so it is no sample of pixels")
    map, lonlat = counts.map, shapely.get_coordinates(data.geometries)
    rows, cols = map.pixels_at(lonlat)
    inside = shapely.intersects_xy(counts.area.boundary, cols + 0.5, rows + 0.5)
    rows, cols, classes = rows[inside], cols[inside], classes[inside]
    sizes = zip(counts.pixels.sum(axis=(0, 2)), counts.hectares.sum(axis=(0, 2)), strict=True)
    strata = tuple(Stratum(None, n, int(p), float(h)) for n, (p, h) in enumerate(sizes))
    frame, stratum = zones.lifted(counts.area), map.at(rows, cols, start_pool).astype(np.int64)
    design = Design(
        map.tags.classes, frame, strata, stratum, lonlat[inside], counts.ground.at(rows, cols)
    )
    notes = [f"the points are taken on your word to be a {kind} sample of this map"]
    if not inside.all():
        notes.append(f"{(~inside).sum():,} points lie outside the area")
    if skipped := int((classes == 0).sum()):
        notes.append(f"{skipped:,} of {len(classes):,} points have no label")
    labelled = Labelled(design, classes, notes)
    # Random points are grouped by the map's classes only for precision. A map that learnt from
    # them agrees with them too well for that, and would pass its pixel counts off as estimates.
    if kind == "random" and (labelled.shortage() or map.is_trained_on(rows, cols).any()):
        whole = Stratum(None, 1, int(counts.pixels.sum()), float(counts.hectares.sum()))
        labelled = replace(labelled, design=replace(design, strata=(whole,), stratum=0 * stratum))
    if skipped > _MOST_SKIPPED * len(classes):
        return replace(labelled, flaw=f"over {_MOST_SKIPPED:.0%} of the points have no label")
    return labelled


def _ids(data: FieldData) -> list[re.Match[str] | None]:
    """From whichever column holds them, since it may have been renamed."""
    for column in data.table.frame.columns:
        first = data.table.frame[column].head(50)
        if any(POINT_ID.fullmatch(str(cell).strip().lower()) for cell in first):
            return [POINT_ID.fullmatch(text.lower()) for text in data.table.text(column)]
    return []
