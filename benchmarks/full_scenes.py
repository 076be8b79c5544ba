"""A year of full-size Landsat scenes at their true places, made from few simulated pixels.

Each file lists the same 8 x 8 compressed blocks again and again, so it is read and inflated like
a real one but takes a tenth of the disk. A place's scenes of one month share their reflectance
files under different names; each scene has clouds of its own.
"""

import zlib
from datetime import datetime
from pathlib import Path

import numpy as np
import shapely
import tifffile
from shapely.geometry.base import BaseGeometry

from benchmarks import united_states
from benchmarks.united_states import YEAR
from cropcube.simulate import Region, simulate_landsat
from cropcube.simulate.items import Json, write_items
from cropcube.space.grid import LONLAT, reproject
from tests.jobs import read_items

REGION = Region("illinois", -89.9, 40.5, 2304)
_BLOCK, _REPEAT = 256, 8


def monthly(folder: Path, cloud: float) -> Path:
    """One small scene in each month."""
    if not (folder / "items.json").exists():
        year = ("01-01", "12-31")
        simulate_landsat(
            folder, [REGION], [YEAR], passes=12, season=year, cloud=cloud, zones=1, rows=1
        )
    return folder / "items.json"


def write_archive(folder: Path, ground: BaseGeometry, cloud: float) -> Path:
    """Every scene of Landsat 8 and 9 over `ground`, which is in longitude and latitude."""
    clear, cloudy = (read_items(monthly(folder / f"{c:g}cloud", c)) for c in (0, cloud))
    items, shared = united_states.items(ground, drift=0), {}
    for number, item in enumerate(items):
        properties, rng = item["properties"], np.random.default_rng(number)
        month = datetime.fromisoformat(properties["datetime"]).month - 1
        for key, asset in item["assets"].items():
            asset["href"] = f"scenes/{item['id']}_{key}.tif"
            path, place = folder / asset["href"], (item["bbox"], month, key)
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True)
            if key == "qa_pixel":
                source = cloudy[rng.integers(len(cloudy))]["assets"][key]["href"]
                _write(path, source, item, 1, rng.integers(_REPEAT, size=2))
            elif place in shared:
                path.hardlink_to(shared[place])
            else:
                _write(path, clear[month]["assets"][key]["href"], item, 0, (0, 0))
                shared[place] = path
    return write_items(folder, items)


def _write(path: Path, source: str, item: Json, fill: int, shift: tuple[int, int]) -> None:
    properties = item["properties"]
    (_, _, west, _, _, north), shape = properties["proj:transform"], properties["proj:shape"]
    rows, columns = np.indices([-(-side // _BLOCK) for side in shape])
    which = (rows + shift[0]) % _REPEAT * _REPEAT + (columns + shift[1]) % _REPEAT
    epsg, metres = properties["proj:epsg"], 30 * _BLOCK
    footprint = reproject(shapely.geometry.shape(item["geometry"]), LONLAT, f"EPSG:{epsg}")
    centres = west + (columns + 0.5) * metres, north - (rows + 0.5) * metres
    which[~shapely.contains_xy(footprint, *centres)] = _REPEAT**2

    differences = np.zeros((_BLOCK, _BLOCK), "<u2")
    differences[:, 0] = fill
    blocks = [*_middle_blocks(source), zlib.compress(differences.tobytes())]
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, west, north, 0)),
        (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, epsg)),
        (42112, "s", 0, '<GDALMetadata><Item name="CROPCUBE_SIMULATED">true</Item></GDALMetadata>'),
    ]
    tifffile.imwrite(
        path, iter(blocks + [b""] * (which.size - len(blocks))), shape=shape, dtype="<u2",
        tile=(_BLOCK, _BLOCK), compression="zlib", predictor=2, extratags=tags, metadata=None,
    )  # fmt: skip
    with tifffile.TiffFile(path, mode="r+b") as file:
        for name in ("TileOffsets", "TileByteCounts"):
            tag = file.pages.first.tags[name]
            tag.overwrite(np.array(tag.value)[which.ravel()].tolist())


def _middle_blocks(path: str) -> list[bytes]:
    """As they are stored. The scene's edges are fill."""
    content = Path(path).read_bytes()
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        spans = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(*page.chunked, 2)
        top, left = (round(side / _BLOCK / 2 - _REPEAT / 2) for side in page.shape)
    middle = spans[top : top + _REPEAT, left : left + _REPEAT].reshape(-1, 2)
    return [content[start : start + size] for start, size in middle.tolist()]
