"""Tables with outlines, as GeoParquet."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from cropcube.errors import InputError
from cropcube_catalog.paths import AnyPath, fetched, replacing

# With no `crs`, GeoParquet means longitude and latitude on WGS 84.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
}


def write_geoparquet(path: AnyPath, table: pa.Table) -> None:
    """The column `geometry` holds WKB in longitude and latitude."""
    with replacing(path) as file:
        pq.write_table(table.replace_schema_metadata({"geo": json.dumps(_GEO)}), file)


def read_outlines(path: AnyPath) -> dict[str, bytes]:
    """WKB in longitude and latitude, by `zone`. Raises InputError."""
    local = fetched(path)
    try:
        table = pq.read_table(local, columns=["zone", "geometry"])
        crs = json.loads(pq.read_schema(local).metadata[b"geo"])["columns"]["geometry"].get("crs")
        shapes = table["geometry"].cast(pa.binary()).to_pylist()
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not GeoParquet with zone and a WKB geometry; write it again, or move it"
        ) from None
    if crs:
        import shapely

        from cropcube.space.grid import LONLAT, reproject

        shapes = list(shapely.to_wkb(reproject(shapely.from_wkb(shapes), json.dumps(crs), LONLAT)))
    return dict(zip(map(str, table["zone"].to_pylist()), shapes, strict=True))
