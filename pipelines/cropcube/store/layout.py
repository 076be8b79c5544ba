"""The shape of a Zarr store, and its CF metadata."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import zarr
from numpy.typing import NDArray
from odc.geo.geobox import GeoBox
from zarr.codecs import BloscCodec

from cropcube.job.periods import Period
from cropcube.space.grid import crs_of, shape_of
from cropcube.store import formats
from cropcube.store.files import fingerprint

CODEC: dict[str, Any] = {"cname": "lz4", "clevel": 5, "shuffle": "bitshuffle"}
_CHUNK = 256
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Variable:
    """A stored integer times `scale` plus `offset` is the physical value. `fill` is missing."""

    dtype: str
    fill: int | None = None
    scale: float = 1.0
    offset: float = 0.0
    attrs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    """Variables of shape (y, x), or (`axis`, y, x) where there are periods. A tile is a shard."""

    grid: GeoBox
    tile: int
    variables: Mapping[str, Variable]
    periods: tuple[Period, ...] = ()
    axis: str = "period"

    @cached_property
    def fingerprint(self) -> str:
        grid = (crs_of(self.grid), self.grid.affine[:6], shape_of(self.grid))
        version = formats.TILES.version
        return fingerprint(version, grid, self.tile, self.variables, self.periods, self.axis)

    @property
    def chunk(self) -> int:
        return math.gcd(self.tile, _CHUNK)

    @property
    def leading(self) -> tuple[int, ...]:
        return (len(self.periods),) if self.periods else ()

    @property
    def bytes_a_pixel(self) -> int:
        sizes = (np.dtype(variable.dtype).itemsize for variable in self.variables.values())
        return math.prod(self.leading) * sum(sizes)

    def blank(self, shape: tuple[int, int]) -> dict[str, NDArray[Any]]:
        """Arrays for a tile of `shape` with nothing in it yet."""
        arrays = {
            name: np.zeros(self.leading + shape, v.dtype) for name, v in self.variables.items()
        }
        for name, variable in self.variables.items():
            if variable.fill:
                arrays[name].fill(variable.fill)
        return arrays


def create_store(path: Path, layout: Layout) -> None:
    """Write the metadata and coordinates. Whatever is never written reads as missing."""
    attrs = formats.TILES.tagged({"layout": layout.fingerprint, "tile": layout.tile})
    group = zarr.create_group(path, attributes={"Conventions": "CF-1.10", "cropcube": attrs})
    links = _write_coordinates(group, layout)
    for name, variable in layout.variables.items():
        attributes = {**variable.attrs, **links}
        if variable.fill is not None:
            attributes["_FillValue"] = variable.fill
        if (variable.scale, variable.offset) != (1, 0):
            attributes |= {"scale_factor": variable.scale, "add_offset": variable.offset}
        group.create_array(
            name,
            shape=layout.leading + shape_of(layout.grid),
            chunks=(*layout.leading, layout.chunk, layout.chunk),
            shards=(*layout.leading, layout.tile, layout.tile),
            dtype=variable.dtype,
            fill_value=variable.fill or 0,
            compressors=BloscCodec(**CODEC),
            dimension_names=((layout.axis,) if layout.periods else ()) + ("y", "x"),
            attributes=attributes,
        )
    with warnings.catch_warnings():
        # xarray looks for consolidated metadata; zarr warns that v3 has not yet adopted it.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(path)


def _write_coordinates(group: zarr.Group, layout: Layout) -> dict[str, str]:
    """Returns the attributes by which a variable points to these coordinates."""

    def write(name: str, values: NDArray[Any], dims: tuple[str, ...], **attrs: Any) -> None:
        group.create_array(name, data=values, dimension_names=dims, attributes=attrs)

    grid, links, auxiliary = layout.grid, {}, []
    axes: dict[str, dict[str, Any]] = {}
    if grid.crs is not None:
        crs = pyproj.CRS(crs_of(grid))
        axes = {axis["axis"]: axis for axis in crs.cs_to_cf()}
        corner = " ".join(map(repr, grid.affine.to_gdal()))
        write("spatial_ref", np.array(0, "int32"), (), **crs.to_cf(), GeoTransform=corner)
        links["grid_mapping"] = "spatial_ref"
        auxiliary.append("spatial_ref")
    affine = grid.affine
    write("x", affine.c + affine.a * (np.arange(grid.width) + 0.5), ("x",), **axes.get("X", {}))
    write("y", affine.f + affine.e * (np.arange(grid.height) + 0.5), ("y",), **axes.get("Y", {}))
    if layout.periods:
        days = np.array([((p.start - _EPOCH).days, (p.end - _EPOCH).days) for p in layout.periods])
        time = {"units": f"days since {_EPOCH}", "calendar": "proleptic_gregorian"}
        write(layout.axis, days[:, 0], (layout.axis,), long_name="first day", **time)
        write(f"{layout.axis}_end", days[:, 1], (layout.axis,), long_name="last day", **time)
        auxiliary.append(f"{layout.axis}_end")
    return links | ({"coordinates": " ".join(auxiliary)} if auxiliary else {})
