"""`cropcube history`: what grew at a point, year by year."""

from collections.abc import Sequence
from pathlib import Path

from cropcube.commands.search import search
from cropcube.errors import InputError, as_input_error
from cropcube.querying.maps import maps_among
from cropcube.results import Json
from cropcube.results.catalog import HistoryResult
from cropcube_catalog.index.query import Names
from cropcube_catalog.index.times import When


@as_input_error()
def history(
    catalog: str | Path,
    point: str | Sequence[float],
    *,
    datetime: When | tuple[When, When] = None,
    collection: Names = None,
    filter: str | Json | None = None,
) -> HistoryResult:
    """Every map's class and confidence at a longitude and latitude (WGS 84), oldest first.

    The other arguments choose among the maps, as in `search`. Raises InputError.
    """
    try:
        lon, lat = map(float, point.split(",") if isinstance(point, str) else point)
        if not (abs(lon) <= 180 and abs(lat) <= 90):
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(
            f"the point {point} is not LON,LAT in degrees; check their order"
        ) from None
    box = (lon, lat, lon, lat)
    hits = search(catalog, bbox=box, datetime=datetime, collection=collection, filter=filter)
    maps = maps_among((hit.item for hit in hits), hits[0].catalog) if hits else []
    return HistoryResult(lon, lat, [each.at(lon, lat) for each in maps])
