"""A folder of Landsat Collection 2 Level-2 scenes as USGS ships them, listed as STAC items."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from xml.etree import ElementTree

from cropcube_catalog.documents import Found
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import middle_longitude, on_globe
from cropcube_catalog.scenes import Json
from cropcube_catalog.search.naming import LANDSAT_ID
from cropcube_catalog.search.raster_header import describe_raster

_FILE = re.compile(
    rf"(?P<id>{LANDSAT_ID.pattern})_(?P<layer>S[RT]_B\d+|QA_[A-Z]+|MTL)\.(?P<form>tiff?|txt|json|xml)",
    re.IGNORECASE,
)
_EQUATOR_CROSSING = time(10)  # local solar time, to within about half an hour


def usgs_items(folder: Path, exclude: tuple[str, ...]) -> Iterator[Found]:
    """One item per scene at any depth, with assets keyed as the files are named (``SR_B4``)."""
    images: dict[str, dict[str, Path]] = defaultdict(dict)
    metadata: dict[str, Path] = {}
    packed = []
    for path in _files(folder):
        if match := _FILE.fullmatch(path.name):
            scene, layer = match["id"].upper(), match["layer"].upper()
            if layer == "MTL":
                metadata.setdefault(scene, path)
            elif match["form"].lower().startswith("tif"):
                images[scene].setdefault(layer, path)
        elif path.name.endswith((".tar", ".tar.gz")) and LANDSAT_ID.match(path.name):
            packed.append(path)
    for path in packed:
        scene = path.name.partition(".")[0]
        if scene not in images and scene not in exclude:
            raise CatalogError(f"{path} is still packed; unpack it, or add {scene} to exclude.")
    if not images:
        raise CatalogError(
            f"{folder} holds no catalog.json and no Landsat Collection 2 files such as "
            "LC08_L2SP_..._SR_B4.TIF; name a STAC file or a folder of scenes."
        )
    for path in packed:
        images.setdefault(path.name.partition(".")[0], {"": path})  # so it is seen to be excluded
    for scene, layers in sorted(images.items()):
        item = {"id": scene} if scene in exclude else _item(scene, layers, metadata.get(scene))
        source = str(metadata.get(scene) or next(iter(layers.values())))
        yield Found(item, source, source)


def _files(folder: Path) -> list[Path]:
    """Sorted, and through links to other folders, each of which is entered once."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
        else:
            seen.add(real)
            files += [Path(parent, name) for name in sorted(names)]
    return files


def _item(scene: str, layers: dict[str, Path], mtl: Path | None) -> Json:
    # The grid comes from a file, not the MTL, which no longer fits once scenes are clipped.
    geometry, projection = describe_raster(layers.get("QA_PIXEL") or next(iter(layers.values())))
    fields = _read_mtl(mtl) if mtl else {}
    day = date.fromisoformat(scene.split("_")[3])
    if "SCENE_CENTER_TIME" in fields:
        moment = f"{day}T{fields['SCENE_CENTER_TIME']}"
    else:
        solar = timedelta(hours=middle_longitude(on_globe(geometry)) / 15)
        estimate = datetime.combine(day, _EQUATOR_CROSSING, UTC) - solar
        moment = f"{day}T{estimate:%H:%M:%S}Z"
    return {
        "id": scene,
        "geometry": geometry,
        "properties": {
            "datetime": moment,
            "eo:cloud_cover": fields.get("CLOUD_COVER"),
            **projection,
        },
        "assets": {layer: {"href": str(path)} for layer, path in layers.items()},
    }


def _read_mtl(path: Path) -> dict[str, str]:
    """The image attributes of an MTL file in any of its three forms."""
    try:
        text = path.read_text(encoding="utf-8")
        if path.suffix.lower() == ".json":
            fields = dict(json.loads(text)["LANDSAT_METADATA_FILE"]["IMAGE_ATTRIBUTES"])
        elif path.suffix.lower() == ".xml":
            elements = ElementTree.fromstring(text).iterfind("IMAGE_ATTRIBUTES/*")
            fields = {element.tag: element.text for element in elements}
        else:
            fields = dict(re.findall(r'^\s*(\w+) = "?([^"\r\n]*)', text, re.MULTILINE))
    except (OSError, ValueError, KeyError, TypeError, ElementTree.ParseError):
        fields = {}
    if "SCENE_CENTER_TIME" not in fields:
        raise CatalogError(
            f"{path} is not a Collection 2 MTL file; download it again or remove it."
        )
    return fields
