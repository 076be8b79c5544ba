"""`cropcube.open_cube`: a lazy, masked xarray cube, built by stackstac on our own reader."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import stackstac
import xarray as xr
from numpy.typing import NDArray
from odc.geo.xr import xr_coords
from pydantic import ValidationError
from shapely.geometry.base import BaseGeometry

from cropcube.errors import InputError, as_input_error
from cropcube.job.load import explain
from cropcube.job.periods import Period
from cropcube.job.schema import AreaTable, ImageryTable, StackTable
from cropcube.job.sites import lay_out
from cropcube.reading.keys import key_units
from cropcube.reading.resampling import Reader
from cropcube.reading.sampler import Pass, passes_of
from cropcube.reducers.indices import index_named
from cropcube.space.masks import mask_of
from cropcube.space.windows import Window
from cropcube.steps.footprints import reaches
from cropcube.steps.observations import STACK_BYTES
from cropcube.steps.scenes import SceneList, query_for
from cropcube_catalog.access import access_for
from cropcube_catalog.products import Product, product_named
from cropcube_catalog.scenes import Scene

# stackstac takes only grids with an EPSG code, and rounds their bounds. So it is handed the pixel
# grid itself, under a code that stands for nothing, and the true coordinates are put on afterwards.
_ANY_EPSG = 3857
_latest = threading.local()


@as_input_error()
def open_cube(
    catalog: str | Path = "planetary-computer",
    *,
    start: str | date,
    end: str | date,
    product: str | Product = "landsat",
    boundary: str | Path | None = None,
    bbox: Sequence[float] | None = None,
    bounds: Sequence[float] | None = None,
    crs: str | int | None = None,
    resolution: float | None = None,
    indices: Sequence[str] = (),
    resampling: str = "nearest",
    chunk: int = 1024,
    **imagery: Any,
) -> xr.DataArray:
    """Search now, and read later: float32 (time, band, y, x) in physical units.

    There is one time for each pass, with its scenes merged. NaN is cloud, fill, or outside the
    area. `start` and `end` are both included. The other arguments are the keys of a job's [area]
    and [imagery], such as `bands` or `max_cloud`; `indices` are added as bands. Raises InputError.
    """
    place = {"boundary": boundary and str(boundary), "bbox": bbox, "bounds": bounds, "crs": crs}
    place |= {key: imagery.pop(key, None) for key in ("layer", "where")}
    if unknown := set(imagery) - set(ImageryTable.model_fields):
        known = ", ".join(ImageryTable.model_fields)
        raise InputError(f"unknown key {unknown.pop()!r}; beside its own, open_cube takes {known}")
    if not isinstance(boundary, str | Path | None):
        raise InputError("boundary is the path of a vector file; for a shape, give its bbox")
    try:
        table = AreaTable.model_validate({**place, "resolution": resolution})
        source = ImageryTable.model_validate({"catalog": str(catalog), **imagery})
        settings = StackTable.model_validate({"resampling": resampling, "indices": indices})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    if chunk < 16:
        raise InputError(f"chunk is {chunk}; give 16 pixels or more")
    profile = product if isinstance(product, Product) else product_named(product)
    area, span = lay_out(table, profile.resolution, margin=0), Period(_day(start), _day(end))
    found = SceneList.search(query_for(source, profile, area, span), Path())
    found.require_some([span], area)
    bands, grid, passes = found.query.bands, area.grid, passes_of(found.scenes)
    for name in settings.indices:
        if missing := set(index_named(name).bands) - set(bands):
            raise InputError(f"{name} needs the band {missing.pop()}; add it to bands")

    access = access_for(source.catalog, source.requester_pays)
    reader = Reader(grid, profile, access, settings.resampling)
    names = (*bands, *settings.indices)
    region = None if table.bounds else area.boundary
    cube: xr.DataArray = stackstac.stack(
        [_item(scenes, names, reader) for scenes in passes],
        assets=list(names),
        epsg=_ANY_EPSG,
        resolution=1,
        bounds=(0, -grid.height, grid.width, 0),
        chunksize=(1, -1, chunk, chunk),
        dtype=np.dtype("float32"),
        fill_value=np.float32("nan"),
        rescale=False,
        sortby_date=False,
        xy_coords=False,
        properties=False,
        band_coords=False,
        reader=partial(_BandReader, _Source(reader, bands, region)),
    )
    coordinates = {
        "time": [np.datetime64(scenes[0].time.replace(tzinfo=None), "ns") for scenes in passes],
        "platform": ("time", [scenes[0].platform for scenes in passes]),
        "band": list(names),
        "units": (
            "band",
            [*(profile.bands[b].unit for b in bands), *("1" for _ in settings.indices)],
        ),
        **xr_coords(grid, dims=("y", "x")),
    }
    result = xr.DataArray(cube.data, coordinates, cube.dims, name=profile.name)
    result.encoding["grid_mapping"] = "spatial_ref"
    return result


def _day(value: object) -> date:
    """From text, or from the date of any library, since all of them print as ISO dates."""
    try:
        return date.fromisoformat(str(value).strip().replace("/", "-")[:10])
    except ValueError:
        raise InputError(f"{value!r} is not a date; write it as YYYY-MM-DD") from None


def _item(scenes: Pass, names: Sequence[str], reader: Reader) -> dict[str, Any]:
    """A pass as one item. Its hrefs carry its scenes, so a task holds no other pass's."""
    boxes = np.array([there.bounds for there in reaches(scenes, reader.grid)])
    left, top = np.floor(boxes[:, :2].min(axis=0)).tolist()
    right, bottom = np.ceil(boxes[:, 2:].max(axis=0)).tolist()
    listed = json.dumps([scene.to_json() for scene in scenes])
    place = {"proj:epsg": _ANY_EPSG, "proj:bbox": [left, -bottom, right, -top]}
    return {
        "id": scenes[0].overpass,
        "properties": {"datetime": scenes[0].time.isoformat(), **place},
        "assets": {name: {"href": f"{name}\n{listed}"} for name in names},
    }


@lru_cache(maxsize=64)
def _physical(gain: float, offset: float) -> NDArray[np.float32]:
    """The value of each key."""
    table = (np.arange(2**16) * gain + offset).astype(np.float32)
    table[0] = np.nan
    return table


@dataclass(frozen=True, eq=False)
class _Source:
    reader: Reader
    bands: tuple[str, ...]
    region: BaseGeometry | None

    def read(self, listed: str, window: Window) -> dict[str, NDArray[np.float32]]:
        """Every band of a pass at once, since they share one cloud mask and one index map."""
        scenes = tuple(map(Scene.from_json, json.loads(listed)))
        wanted = None if self.region is None else mask_of(self.region, window)
        values = {band: np.empty(window.shape, np.float32) for band in self.bands}
        for part in window.split(self.reader.most_pixels(1, STACK_BYTES)):
            mask = None if wanted is None else wanted[part.within(window)]
            stacks = self.reader.stacks(part, [[scenes]], [[band] for band in self.bands], mask)
            for band, keys in zip(self.bands, stacks, strict=True):
                table = _physical(*key_units(self.reader.product.bands[band]))
                target = values[band][part.within(window)]
                table.take(keys.reshape(part.shape), out=target, mode="wrap")
        return values


class _BandReader:
    """stackstac's Reader. It asks for a chunk's bands one after another, in one thread."""

    def __init__(self, source: _Source, *, url: str, **_: Any) -> None:
        self._source, (self._name, self._listed) = source, url.split("\n")

    def read(self, window: Any) -> NDArray[np.float32]:
        part = Window.of(window.toslices())
        key = (self._source, self._listed, part)
        if getattr(_latest, "key", None) != key or self._name in _latest.given:
            _latest.values, _latest.key = self._source.read(self._listed, part), key
            _latest.given = set()
        _latest.given.add(self._name)
        values: dict[str, NDArray[np.float32]] = _latest.values
        if self._name in values:
            return values[self._name]
        index = index_named(self._name)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = index.formula(*(values[band] for band in index.bands))
        return np.where(np.isfinite(ratio), ratio, np.float32("nan"))

    def close(self) -> None:
        """There is no open file."""
