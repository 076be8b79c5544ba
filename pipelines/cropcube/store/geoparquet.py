"""Tables with outlines, as GeoParquet."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cropcube.store.files import replacing

# With no `crs`, GeoParquet means longitude and latitude on WGS 84.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {"geometry": {"encoding": "WKB", "geometry_types": []}},
}


def write_geoparquet(path: Path, table: pa.Table) -> None:
    """The column `geometry` holds WKB in longitude and latitude."""
    with replacing(path) as file:
        pq.write_table(table.replace_schema_metadata({"geo": json.dumps(_GEO)}), file)
