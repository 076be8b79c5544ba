"""Reading `histogram(zone, year, band, time, bin)` from a Zarr store, ours or a user's."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from cropcube.errors import InputError
from cropcube.store import formats
from cropcube.yields.observations import Observations
from cropcube_models.yields.panel import STATISTICS, Array, Imagery, summarise

_DIMENSIONS = ("zone", "year", "band", "time", "bin")
_MOST_VALUES = 2**32  # 8 GiB in memory: 397,000 zone-years of the paper's size
_BLOCK = 2**23  # values that are read at once, where the chunks allow
_BATCH = 2**19  # and summarised at once


def read_histograms(path: Path) -> Observations:
    """Raises InputError."""
    try:
        store = xr.open_dataset(path, engine="zarr", consolidated=False, decode_timedelta=False)
        formats.HISTOGRAMS.check(store.attrs.get("cropcube", {}), path)
        return _read(path, store)
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} cannot be read as histograms ({error}); write it again with xarray's to_zarr"
        ) from None


def _read(path: Path, store: xr.Dataset) -> Observations:
    if "histogram" not in store or set(store["histogram"].dims) != set(_DIMENSIONS):
        found = ", ".join(f"{n}({', '.join(map(str, v.dims))})" for n, v in store.data_vars.items())
        raise InputError(
            f"{path} needs a variable histogram({', '.join(_DIMENSIONS)}); it has {found or 'none'}"
        )
    counts = store["histogram"]
    if not 0 < counts.size <= _MOST_VALUES:
        raise InputError(
            f"{path} holds {counts.size:,} values; give 1 to {_MOST_VALUES:,}, with fewer zones"
        )
    for name in ("zone", "year"):
        if name not in store.coords:
            raise InputError(f"{path} has no {name} coordinate; add one that lists each {name}")
    zones, bands, years = _texts(store["zone"]), _texts(store["band"]), store["year"]
    years_ = (years.dt.year if years.dtype.kind == "M" else years).to_numpy().astype(int)
    if years_.min() < 1900 or years_.max() > 2200:
        raise InputError(f"{path} has years {years_.min()} to {years_.max()}; use calendar years")
    for name, values in (("zone", zones), ("band", bands), ("year", years_.tolist())):
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise InputError(f"{path} lists the {name} {repeated[0]} twice; keep one")

    def optional(name: str, *dimensions: str) -> Array | None:
        if name not in store.variables or set(store[name].dims) != set(dimensions):
            return None
        return store[name].transpose(*dimensions).to_numpy()

    places = np.full((len(zones), 2), np.nan)
    for column, names in enumerate((("longitude", "lon"), ("latitude", "lat"))):
        for name in names:
            if (values := optional(name, "zone")) is not None:
                places[:, column] = values
    lookahead, hectares = optional("lookahead", "band"), optional("crop_hectares", "zone", "year")
    rows, imagery = _summaries(path, counts)
    return Observations(
        zones, years_, bands, rows, imagery, places, _ends(store["time"]),
        names=_texts(store["zone_name"]) if "zone_name" in store.variables else None,
        lookahead=0 if lookahead is None else lookahead.astype(int),
        edges=optional("bin_edges", "band", "edge"),
        hectares=None if hectares is None or np.isnan(hectares).all() else hectares,
        mask_in_season=bool(store.attrs.get("mask_in_season", True)),
        mask_day=store.attrs.get("mask_day"),
        simulated=bool(store.attrs.get("simulated")),
    )  # fmt: skip


def _summaries(path: Path, counts: xr.DataArray) -> tuple[Array, Imagery]:
    zones, years, *shape = (counts.sizes[name] for name in _DIMENSIONS)
    rows, filled = np.full((zones, years), -1), 0
    # Pages that are never written, those of empty zone-years, take no memory.
    statistics = np.empty((rows.size, *shape[:2], STATISTICS), np.float32)
    shares = np.empty((rows.size, *shape), np.float16)
    batch = max(1, _BATCH // int(np.prod(shape)))
    for zone, year in _blocks(counts):
        block = counts.variable.isel(zone=zone, year=year).load().transpose(*_DIMENSIONS).to_numpy()
        if (block < 0).any() or np.isinf(block).any():
            raise InputError(f"{path} has negative or infinite counts; write 0 or NaN for missing")
        seen = np.argwhere((block > 0).any(axis=(2, 3, 4)))
        rows[zone, year][tuple(seen.T)] = filled + np.arange(len(seen))
        for start in range(0, len(seen), batch):
            part = block[tuple(seen[start : start + batch].T)]
            place = slice(filled, filled := filled + len(part))
            statistics[place], shares[place] = summarise(part)
    return rows, Imagery(statistics[:filled], shares[:filled])


def _blocks(counts: xr.DataArray) -> Iterator[tuple[slice, slice]]:
    """Whole chunks, so that none is decoded twice."""
    chunks = counts.encoding.get("preferred_chunks", {})
    zones, years = counts.sizes["zone"], counts.sizes["year"]
    height, width = chunks.get("zone", 1), chunks.get("year", 1)
    room = _BLOCK * zones * years // counts.size
    height *= max(1, min(room // (height * width), -(-zones // height)))
    width *= max(1, room // (height * width))
    for zone, year in product(range(0, zones, height), range(0, years, width)):
        yield slice(zone, zone + height), slice(year, year + width)


def _texts(values: xr.DataArray) -> tuple[str, ...]:
    def text(value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return (value.decode() if isinstance(value, bytes) else str(value)).strip()

    return tuple(map(text, values.to_numpy().tolist()))


def _ends(time: xr.DataArray) -> Array | None:
    """The last day of each step, if the axis holds the days on which they start."""
    days = (time.dt.dayofyear if time.dtype.kind == "M" else time).to_numpy()
    if days.dtype.kind not in "iuf" or not np.isfinite(days).all() or np.abs(days).max() > 731:
        return None
    days = days.astype(int)
    wraps = np.diff(days, prepend=days[0]) < 0
    days = days + 365 * (wraps.cumsum() - wraps.sum())
    length = time.attrs.get("step_days") or (np.median(np.diff(days)) if len(days) > 1 else 0)
    # Numbers that go up by one count steps or months.
    if wraps.sum() > 1 or (length < 2 and "step_days" not in time.attrs):
        return None
    return np.asarray(np.append(days[1:], days[-1] + int(length)) - 1)
