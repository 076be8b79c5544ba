"""What an assessment leaves out, as exactly as this machine knows it.

A model and its maps hold only the cells of field data, and those cover most of a small or densely
surveyed site. Whatever let anybody tell a training point from its neighbour would also give it
away, so the places themselves are kept in the cache of the user who trained on them.
"""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox

from cropcube.learning.seen import POINT_REACH, ground_on
from cropcube.results import Json
from cropcube.space import grid as grids
from cropcube.space.masks import polygons_of
from cropcube.store import private
from cropcube.store.cog import MapTags
from cropcube.store.files import fingerprint
from cropcube_models.spec import ModelSpec

_DEGREE = 111_000  # metres


def map_tags(spec: ModelSpec, grid: GeoBox, year: int | None, identity: object) -> MapTags:
    """The tags of a model's map. The exact ground is kept privately, under a key that they hold."""
    seen = spec.provenance.get("seen", [])
    ground, key = ground_on(seen, grid, year, identity), None
    if not ground.is_empty and any("cell" in entry for entry in seen):
        key = fingerprint(seen, year, grid.affine, ground.wkt)
        if (exact := _exactly(seen)) != seen and grid.crs:
            # The places are all of the field data, and the cells only those that were learnt from.
            within = polygons_of(ground.intersection(ground_on(exact, grid, year, identity)))
            wkt = grids.apply(grid.affine, within).wkt
            private.keep(key, {"crs": grids.crs_of(grid), "trained_on": wkt})
    return MapTags(spec.classes, grids.apply(grid.affine, ground), key)


def is_learnt(
    spec: ModelSpec, lonlat: NDArray[np.object_], years: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Whether a model has seen the label at each place. An unknown year, NaN, may be any."""
    found = np.zeros(len(lonlat), bool)
    for entry in _exactly(spec.provenance.get("seen", [])):
        if "crs" in entry:
            ground = shapely.from_wkt(str(entry["wkt"]))
            ground = grids.reproject(ground, entry["crs"], grids.LONLAT)
            shapely.prepare(ground)
            rows = np.isnan(years) | (years == entry["year"]) | (entry["year"] is None)
            found[rows] |= shapely.dwithin(ground, lonlat[rows], POINT_REACH / _DEGREE)
    return found


def _exactly(seen: Sequence[Json]) -> list[Json]:
    """With the places that this machine has kept in place of their cells."""
    kept = {key: private.recall(key) for key in {entry["key"] for entry in seen if "key" in entry}}
    coarse = [entry for entry in seen if not kept.get(entry.get("key"))]
    return coarse + [entry for places in kept.values() for entry in places or ()]
