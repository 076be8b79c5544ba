"""Small views of a composite or cube: a thumbnail, two overview COGs, and its cloud gaps.

They come from a lattice of its pixels. Each tile's task saves its own part while it holds the
pixels, so that the store is not read again.
"""

import io
import math
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray

from cropcube.report.pictures import SIDE, png, true_colour
from cropcube.results import Json
from cropcube.space.area import Area
from cropcube.space.grid import crs_of, shape_of
from cropcube.space.masks import mask_of
from cropcube.space.windows import Window
from cropcube.steps.tiled import TiledOutput, TileTask
from cropcube.store import formats
from cropcube.store.files import fingerprint
from cropcube.store.layout import Layout
from cropcube_catalog.paths import AnyPath, for_each, replacing, write_bytes

FOLDER = "previews"
OUTSIDE = 2**16 - 1  # the clear count where there is no ground to count
_COLOURS = ("red", "green", "blue")
_LARGEST = 4096

Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Previews:
    """`gaps` is the share of the boundary with no clear view in each period, `unseen` in all.

    `colours` are the variables shown, and `counts` those that count clear views.
    """

    thumbnail: AnyPath
    colour: AnyPath | None
    clear: AnyPath
    transform: list[float]
    shape: list[int]
    colours: list[str]
    counts: str
    gaps: list[float]
    unseen: float
    most_clear: int


def mean_of(values: NDArray[Any], fill: int | None, scale: float, offset: float) -> NDArray[Any]:
    """The physical mean over the periods that have data, from (period, y, x); else NaN."""
    seen = values != fill
    with np.errstate(invalid="ignore"):
        mean = (values * seen).sum(axis=0, dtype=np.float32) / seen.sum(axis=0, dtype=np.float32)
    return np.asarray(mean * scale + offset)


def save_sample(task: TileTask, arrays: Arrays) -> None:
    """Keep a finished tile's pixels on the lattice."""
    with replacing(_sample_path(task)) as file:
        np.savez(file, fingerprint=task.fingerprint, **_sample(task, arrays))


def previews_of(output: TiledOutput[TileTask], area: Area) -> Previews:
    """Made once for each state of the store."""
    store = output.store
    record = store.path.parent / FOLDER / f"{store.path.stem}.json"
    colours, counts = _shown(store.layout)
    files = [
        record.with_name(f"{record.stem}{end}") for end in (".png", "-colour.tif", "-clear.tif")
    ]
    paths = (files[0], files[1] if len(colours) == 3 else None, files[2])
    mark = fingerprint(formats.PREVIEWS.version, output.fingerprint, area.boundary.wkb_hex)
    figures = formats.PREVIEWS.made_from(record, mark)
    if figures is None or not all(path.exists() for path in paths if path):
        record.unlink(missing_ok=True)
        figures = _draw(output, area, *paths)
        formats.PREVIEWS.write(record, {"fingerprint": mark, **figures})
    return Previews(*paths, colours=colours, counts=counts, **figures)


def _shown(layout: Layout) -> tuple[list[str], str]:
    """The first product's red, green and blue, or else one band, and its count of clear views."""
    names = list(layout.variables)
    counts = next(name for name in names if name.endswith("clear_count"))
    own = names[: names.index(counts)]
    prefix = counts.removesuffix("clear_count")
    colours = [name for band in _COLOURS for name in own if name in (band, prefix + band)]
    return (colours if len(colours) == 3 else own[:1]), counts


def _step(layout: Layout) -> int:
    side = max(shape_of(layout.grid))
    return max(min(math.ceil(side / SIDE), 8), math.ceil(side / _LARGEST))


def _on_lattice(tile: Window, step: int) -> Window:
    """The lattice's points in a tile. Point n is pixel n x step + step // 2."""
    edges = (tile.top, tile.left, tile.bottom, tile.right)
    return Window(*(math.ceil((edge - step // 2) / step) for edge in edges))


def _sample(task: TileTask, arrays: Arrays) -> dict[str, Any]:
    layout, tile = task.store.layout, task.tile
    step, (colours, counts) = _step(layout), _shown(layout)
    rows, cols = (slice((step // 2 - at) % step, None, step) for at in (tile.top, tile.left))
    means = []
    for name in colours:
        stored, values = layout.variables[name], np.ascontiguousarray(arrays[name][:, rows, cols])
        means.append(mean_of(values, stored.fill, stored.scale, stored.offset))
    clear = np.ascontiguousarray(arrays[counts][:, rows, cols])
    total = np.minimum(clear.sum(axis=0, dtype=np.uint32), OUTSIDE - 1).astype(np.uint16)
    return {"means": np.stack(means), "total": total, "gaps": np.packbits(clear == 0, axis=0)}


def _sample_path(task: TileTask) -> AnyPath:
    store = task.store.path
    return store.parent / FOLDER / f".{store.name.partition('.')[0]}" / f"{task.tile.name}.npz"


def _load_sample(task: TileTask, output: TiledOutput[TileTask]) -> Arrays:
    unusable = (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile)
    with suppress(*unusable), np.load(io.BytesIO(_sample_path(task).read_bytes())) as saved:
        if saved["fingerprint"] == task.fingerprint:
            return dict(saved)
    colours, counts = _shown(output.store.layout)
    return _sample(task, {n: output.store.read([n], task.tile)[0] for n in (*colours, counts)})


def _draw(
    output: TiledOutput[TileTask],
    area: Area,
    thumbnail: AnyPath,
    colour: AnyPath | None,
    clear: AnyPath,
) -> Json:
    layout = output.store.layout
    step, periods = _step(layout), len(layout.periods)
    whole = _on_lattice(Window.whole(shape_of(layout.grid)), step)
    whole = Window.whole((max(whole.bottom, 1), max(whole.right, 1)))
    shift = step // 2 + 0.5 - step / 2  # puts each lattice pixel's centre on its source's
    inside = mask_of(shapely.transform(area.boundary, lambda xy: (xy - shift) / step), whole)
    means = np.full((3 if colour else 1, *whole.shape), np.nan, np.float32)
    total = np.full(whole.shape, OUTSIDE, np.uint16)

    def place_sample(task: TileTask) -> list[int]:
        sample, part = _load_sample(task, output), _on_lattice(task.tile, step).slices
        means[(..., *part)], total[part] = sample["means"], sample["total"]
        missing = np.unpackbits(sample["gaps"], axis=0, count=periods) & inside[part]
        return [int(np.count_nonzero(each)) for each in missing]

    gaps = np.sum(for_each(thumbnail, place_sample, output.tasks), axis=0)
    total[~inside] = OUTSIDE
    picture = true_colour(means if colour else _grey(means))
    every = math.ceil(max(whole.shape) / SIDE)
    write_bytes(thumbnail, png(picture[::every, ::every]))
    transform = layout.grid.affine @ Affine.translation(shift, shift) @ Affine.scale(step)
    place = {"crs": crs_of(layout.grid), "transform": transform}
    if colour:
        bands = np.maximum(picture[..., :3], 1) * (picture[..., 3:] > 0)
        _write_cog(colour, np.moveaxis(bands, 2, 0), nodata=0, **place)
    _write_cog(clear, total[None], nodata=OUTSIDE, **place)
    count = int(np.count_nonzero(total != OUTSIDE)) or 1
    return {
        "transform": list(transform[:6]),
        "shape": list(whole.shape),
        "gaps": (gaps / count).round(5).tolist(),
        "unseen": round(int(np.count_nonzero(total == 0)) / count, 5),
        "most_clear": int(total.max(initial=0, where=total != OUTSIDE)),
    }


def _grey(band: NDArray[Any]) -> NDArray[Any]:
    """One band of any unit, stretched to what `true_colour` shows."""
    known = band[np.isfinite(band)]
    low, high = np.percentile(known, [2, 98]) if known.size else (0, 1)
    return np.repeat((band - low) / ((high - low) or 1) * 0.25, 3, axis=0)


def _write_cog(path: AnyPath, bands: NDArray[Any], **profile: Any) -> None:
    count, height, width = bands.shape
    size = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with (
        replacing(path) as file,
        rasterio.open(
            file, "w", "COG", compress="deflate", level=1, resampling="nearest", **size, **profile
        ) as target,
    ):
        target.write(bands)
