"""An asset as xarray or pandas."""

import io
import json
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

from cropcube.errors import InputError, as_input_error
from cropcube.results import Json
from cropcube.results.catalog import Hit
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import is_url, unsigned

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_CHUNK = 2048


def format_of(asset: Json) -> str | None:
    """zarr, tif, parquet, csv or json. A mosaic of GeoTIFFs counts as tif."""
    suffix = PurePosixPath(asset["href"].partition("?")[0]).suffix
    if suffix == ".vrt":
        return "tif"
    said = f"{asset.get('type') or suffix}".lower()
    known = ("zarr", "tif", "parquet", "csv", "json")
    return next((name for text in (said, suffix.lower()) for name in known if name in text), None)


@as_input_error()
def open_asset(hit: Hit, key: str | None) -> Any:
    assets = {k: a for k, a in (hit.item.get("assets") or {}).items() if format_of(a)}
    data = [k for k, asset in assets.items() if "data" in (asset.get("roles") or ())]
    key = key or next(iter(data or assets), "")
    if key not in assets:
        raise InputError(
            f"{hit.id} has no raster or table {key}; it has {', '.join(assets) or 'none'}"
        )
    href, access = assets[key]["href"], Access(hit.catalog)
    match format_of(assets[key]):
        case "zarr":
            return _dataset(href)
        case "tif":
            return _raster(href, access).rename(key)
        case "parquet":
            return read_parquet(access.read(href))
        case "csv":
            import pandas as pd

            texts = dict.fromkeys(("zone", "name", "class"), str)
            content = io.BytesIO(access.read(href))
            frame = pd.read_csv(content, dtype=texts, keep_default_na=False, na_values=[""])
            return frame.replace(r"^'(?=\s*[=+@-])", "", regex=True)  # our guard against formulas
    return json.loads(access.read(href))


def read_parquet(content: bytes) -> "pd.DataFrame":
    """The geometries of GeoParquet become shapely's."""
    import pyarrow.parquet as pq
    import shapely

    table = pq.ParquetFile(io.BytesIO(content)).read()
    frame: pd.DataFrame = table.to_pandas()
    for name in json.loads((table.schema.metadata or {}).get(b"geo", "{}")).get("columns", ()):
        frame[name] = shapely.from_wkb(frame[name].to_numpy())
    return frame


def zarr_store(href: str) -> Any:
    if not is_url(href):
        return href
    from zarr.storage import ObjectStore, StorePath

    from cropcube_catalog.access.stores import locate

    store, path = locate(href, requester_pays=False)
    return StorePath(ObjectStore(store, read_only=True), path)


def _dataset(href: str) -> "xr.Dataset":
    import xarray as xr

    try:
        dataset: xr.Dataset = xr.open_zarr(zarr_store(href))
    except FileNotFoundError:
        raise InputError(f"{unsigned(href)} is not there; publish its job again") from None
    return dataset


def _raster(href: str, access: Access) -> "xr.DataArray":
    """Stored values, as ([band,] y, x)."""
    import dask.array as da
    import xarray as xr
    from odc.geo.xr import xr_coords

    from cropcube.reading.datasets import grid_of, open_dataset

    with open_dataset(href, access) as dataset:
        grid, count, dtype = grid_of(dataset), dataset.count, dataset.dtypes[0]
        attrs = {} if dataset.nodata is None else {"nodata": dataset.nodata}

    def read(block_info: Any) -> Any:
        with open_dataset(href, access) as dataset:
            return dataset.read(window=tuple(block_info[None]["array-location"][1:]))

    chunks = da.core.normalize_chunks((count, _CHUNK, _CHUNK), (count, grid.height, grid.width))
    values = da.map_blocks(read, chunks=chunks, dtype=dtype)
    array = xr.DataArray(values, xr_coords(grid, always_yx=True), ("band", "y", "x"), attrs=attrs)
    return array.squeeze("band") if count == 1 else array
