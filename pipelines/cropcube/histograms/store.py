"""Adding up the tiles' counts into histograms.zarr, a bounded block of zones at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec

from cropcube.errors import InputError
from cropcube.histograms import parts
from cropcube.histograms.count import CountTask
from cropcube.histograms.masks import STATES, cover
from cropcube.histograms.parts import Tally
from cropcube.histograms.plan import HistogramPlan
from cropcube.histograms.season import step_days
from cropcube.reading.datasets import open_dataset
from cropcube.results.histograms import HistogramResult
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube_catalog.access import access_for
from cropcube_catalog.paths import AnyPath, copy, names_under, replace_folder, scratch
from cropcube_catalog.providers import provider_of

SUMMARY = "histograms.json"
_CHUNK_ZONES = 128
_BLOCK_BYTES = 2**26
_LEAST_COVER = 0.95  # of a zone; coasts and clouds leave a little of most zones unlabelled
_PATHS = ("path", "outlines")
_DIMS = ("zone", "year", "band", "time", "bin")

Tasks = Sequence[Sequence[CountTask]]  # by season


def pending(tasks: Sequence[CountTask]) -> list[CountTask]:
    absent = parts.absent([task.part for task in tasks])
    return [task for task in tasks if task.part in absent]


def finished(plan: HistogramPlan, tasks: Tasks) -> HistogramResult | None:
    """The saved summary, if the store and its outlines are those of these counts."""
    formats.HISTOGRAMS.read_store(plan.path)  # refuses to replace a newer one
    record = formats.HISTOGRAMS.made_from(plan.path.with_name(SUMMARY), _fingerprint(plan, tasks))
    if record is None or not plan.zones_path.exists():
        return None
    # A missing chunk would read as zones without pixels.
    if record["files"] != _count_files(plan.path):
        return None
    return HistogramResult(plan.path, plan.zones_path, **record["summary"])


def write_store(plan: HistogramPlan, tasks: Tasks) -> HistogramResult:
    """The store appears, or replaces an earlier one, only when it is whole."""
    import pyarrow as pa

    from cropcube.store.geoparquet import write_geoparquet

    with scratch(plan.path) as work:
        result = _write(work / "store", plan, tasks)
        outlines = {"zone": plan.zones, "geometry": shapely.to_wkb(plan.outlines)}
        write_geoparquet(work / "zones", pa.table(outlines))
        plan.path.with_name(SUMMARY).unlink(missing_ok=True)
        replace_folder(work / "store", plan.path, last="zarr.json")
        copy(work / "zones", plan.zones_path)
    summary = {key: value for key, value in asdict(result).items() if key not in _PATHS}
    record = {"fingerprint": _fingerprint(plan, tasks), "files": _count_files(plan.path)}
    formats.HISTOGRAMS.write(plan.path.with_name(SUMMARY), record | {"summary": summary})
    return result


def _fingerprint(plan: HistogramPlan, tasks: Tasks) -> str:
    marks = [[task.part.fingerprint for task in each] for each in tasks]
    timing = [season.mask_year for season in plan.seasons], plan.mask_in_season
    outlines = shapely.to_wkb(plan.outlines, hex=True).tolist()
    complete = plan.table.mask and plan.table.mask.complete
    version = formats.HISTOGRAMS.version
    return fingerprint(version, marks, timing, complete, plan.zones, plan.names, outlines)


def _count_files(path: AnyPath) -> int:
    return sum(not name.rpartition("/")[2].startswith(".") for name in names_under(path))


@dataclass(frozen=True)
class _Totals:
    pixels: NDArray[np.int64]  # (zone, year)
    hectares: NDArray[np.float64]  # (zone, year)
    states: NDArray[np.int64]  # (zone, year, state)
    counted: NDArray[np.bool_]  # (zone, year): whether any histogram has a count
    seen: NDArray[np.int64]  # (year, band, step): the zones with a count
    values: NDArray[np.int64]  # (band, 2): in the bins, and outside them


def _write(path: Path, plan: HistogramPlan, tasks: Tasks) -> HistogramResult:
    shape = (len(plan.zones), len(plan.years), *plan.histogram_shape)
    simulated = _is_simulated(plan)
    timing = {"mask_in_season": plan.mask_in_season, "mask_day": plan.mask_day}
    attributes = timing | {"simulated": simulated}
    group = zarr.create_group(
        path, attributes={"cropcube": formats.HISTOGRAMS.tagged({})} | attributes
    )
    auxiliary = _write_coordinates(group, plan)
    histogram = group.create_array(
        "histogram",
        shape=shape,
        chunks=(min(_CHUNK_ZONES, shape[0]), 1, *shape[2:]),
        dtype="uint32",
        compressors=BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"),
        dimension_names=_DIMS,
        attributes={"long_name": "pixels; all zero is missing", "coordinates": " ".join(auxiliary)},
    )
    totals = _Totals(
        np.zeros(shape[:2], np.int64),
        np.zeros(shape[:2]),
        np.zeros((*shape[:2], len(STATES)), np.int64),
        np.zeros(shape[:2], bool),
        np.zeros(shape[1:4], np.int64),
        np.zeros((shape[2], 2), np.int64),
    )
    for rows, column, tally in _blocks(plan, tasks):
        histogram[rows, column] = counts = tally.counts[..., :-2]
        totals.pixels[rows, column], totals.hectares[rows, column] = tally.pixels, tally.hectares
        totals.states[rows, column] = tally.states
        clear = counts.sum(axis=-1, dtype=np.uint32)
        totals.counted[rows, column] = clear.any(axis=(1, 2))
        totals.seen[column] += (clear > 0).sum(axis=0)
        totals.values[:] += np.stack([clear, tally.counts[..., -2]], axis=-1).sum((0, 2), np.int64)
    if mask := plan.table.mask:
        covered = np.ones(shape[:2]) if mask.complete else cover(totals.states)
        _put(group, "mask_cover", covered, _DIMS[:2], long_name="share of the zone that it maps")
        totals.hectares[covered < _LEAST_COVER] = np.nan
    hectares = totals.hectares if mask else np.full(shape[:2], np.nan)
    _put(group, "crop_hectares", hectares, _DIMS[:2], units="ha")
    _put(group, "pixels", totals.pixels, _DIMS[:2], long_name="pixels that count when clear")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(path)
    return _summary(plan, totals, simulated)


def _blocks(plan: HistogramPlan, tasks: Tasks) -> Iterator[tuple[slice, int, Tally]]:
    """Rows of zones, a year's column, and the sum of their tiles."""
    chunk_bytes = 4 * _CHUNK_ZONES * int(np.prod(plan.histogram_shape))
    size = _CHUNK_ZONES * max(1, _BLOCK_BYTES // chunk_bytes)
    for column, year in enumerate(plan.years):
        seasons = zip(plan.seasons, tasks, strict=True)
        of_year = [task for season, each in seasons if season.unit.year == year for task in each]
        for first in range(0, len(plan.zones), size):
            rows = {code: row for row, code in enumerate(plan.zones[first : first + size])}
            total = Tally.zeros(len(rows), *plan.histogram_shape)
            near = [task for task in of_year if not rows.keys().isdisjoint(task.zones)]
            for task, tally in zip(near, parts.read([task.part for task in near]), strict=True):
                here = {rows[code]: n for n, code in enumerate(task.zones) if code in rows}
                total.add(list(here), tally, list(here.values()))
            yield slice(first, first + len(rows)), column, total


def _put(group: zarr.Group, name: str, values: Any, dims: Sequence[str], **attrs: Any) -> None:
    data = np.asarray(values)
    dtype = str if data.dtype.kind == "U" else data.dtype
    array = group.create_array(
        name, shape=data.shape, dtype=dtype, dimension_names=dims, attributes=attrs
    )
    array[...] = data


def _write_coordinates(group: zarr.Group, plan: HistogramPlan) -> list[str]:
    """Returns the names of those that are not dimensions."""
    bands, days = plan.seasons[0].bands, step_days(plan.table)
    centres = shapely.get_coordinates(shapely.centroid(plan.outlines))
    _put(group, "zone", plan.zones, ["zone"])
    _put(group, "year", plan.years, ["year"])
    _put(group, "band", list(bands), ["band"])
    _put(group, "time", days, ["time"], long_name="first day of the year", step_days=days.step)
    _put(group, "bin_edges", [bins.edges for bins in bands.values()], ["band", "edge"])
    auxiliary: dict[str, tuple[str, Any]] = {
        "lon": ("zone", centres[:, 0]),
        "lat": ("zone", centres[:, 1]),
        "band_unit": ("band", [bins.band.unit for bins in bands.values()]),
        "lookahead": ("band", np.max([season.lookahead for season in plan.seasons], axis=0)),
    }
    if plan.names:
        auxiliary["zone_name"] = "zone", plan.names
    if shown := {season.unit.year: season.mask_year for season in plan.seasons if season.mask_year}:
        auxiliary["mask_year"] = "year", [shown[year] for year in plan.years]
    for name, (dim, values) in auxiliary.items():
        _put(group, name, values, [dim])
    return list(auxiliary)


def _is_simulated(plan: HistogramPlan) -> bool:
    """The simulator tags its files."""
    found = plan.seasons[0].scene_lists[0]
    href, catalog = next(iter(found.scenes[0].assets.values())).href, found.query.catalog
    if not provider_of(catalog):
        access = access_for(catalog, found.query.requester_pays)
        with suppress(InputError), open_dataset(href, access) as dataset:  # no tile may need it
            return "CROPCUBE_SIMULATED" in dataset.tags()
    return False


def _summary(plan: HistogramPlan, totals: _Totals, simulated: bool) -> HistogramResult:
    bands, days = list(plan.seasons[0].bands), np.array(step_days(plan.table))
    years, zones = [str(year) for year in plan.years], np.array(plan.zones)
    empty_steps = {
        year: {
            band: days[row == 0].tolist()
            for band, row in zip(bands, seen, strict=True)
            if not row.all()
        }
        for year, seen in zip(years, totals.seen, strict=True)
    }
    empty_zones = dict(zip(years, (zones[~of].tolist() for of in totals.counted.T), strict=True))
    unseen = totals.counted.sum(axis=0)[:, None, None] - totals.seen
    outside = totals.values[:, 1] / np.maximum(totals.values.sum(axis=1), 1)
    by_year = dict(zip(years, totals.hectares.T, strict=True))
    uncovered = {year: zones[np.isnan(each)].tolist() for year, each in by_year.items()}
    hectares = {year: float(each.sum()) for year, each in by_year.items() if not uncovered[year]}
    return HistogramResult(
        path=plan.path,
        outlines=plan.zones_path,
        zones=len(zones),
        years=plan.years,
        bands=bands,
        days=days.tolist(),
        bins=plan.table.bins,
        pixels=dict(zip(years, totals.pixels.sum(axis=0).tolist(), strict=True)),
        crop_hectares=hectares if plan.table.mask else {},
        empty_zones={year: codes for year, codes in empty_zones.items() if codes},
        uncovered_zones={year: codes for year, codes in uncovered.items() if codes},
        empty_steps={year: steps for year, steps in empty_steps.items() if steps},
        gaps=int(unseen[totals.seen > 0].sum()),
        outside=dict(zip(bands, outside.tolist(), strict=True)),
        mask_in_season=plan.mask_in_season,
        simulated=simulated,
    )
