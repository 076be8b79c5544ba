"""The VRT that joins the COG tiles of a very large map into one raster."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from odc.geo.geobox import GeoBox

from cropcube.errors import InputError
from cropcube.space.windows import Window
from cropcube.store.cog import MapTags

SUFFIX, FOLDER = ".vrt", ".tiles"
_BLOCK = 512
_PART = re.compile(r"\w+\.tiles/[\w-]+\.tif", re.ASCII)
# GDAL takes an attribute for an element of that name, so both are listed.
_WORDS = re.compile(
    "VRTDataset|raster[XY]Size|SRS|GeoTransform|Metadata|MDI|key|OverviewList|resampling"
    "|VRTRasterBand|dataType|band|block[XY]Size|Description|NoDataValue|ColorInterp|ColorTable"
    "|Entry|c[1-4]|CategoryNames|Category|SimpleSource|SourceBand|SrcRect|DstRect|[xy](Off|Size)"
    "|SourceFilename|relativeToVRT"
)


def mosaic_of(grid: GeoBox, variable: str, tags: MapTags, parts: Mapping[Window, str]) -> bytes:
    """`parts` are the files of the windows, named from the mosaic's own folder."""
    root = Element("VRTDataset", rasterXSize=str(grid.width), rasterYSize=str(grid.height))
    if grid.crs:
        _add(root, "SRS", grid.crs.to_wkt())
    _add(root, "GeoTransform", ", ".join(repr(float(n)) for n in grid.affine.to_gdal()))
    metadata = _add(root, "Metadata")
    for key, value in tags.metadata(grid, variable).items():
        _add(metadata, "MDI", value, key=key)
    band = _add(
        root, "VRTRasterBand", dataType="Byte", band=1, blockXSize=_BLOCK, blockYSize=_BLOCK
    )
    _add(band, "Description", variable)
    _add(band, "NoDataValue", "0")
    if variable == "class":
        _add(band, "ColorInterp", "Palette")
        table, names = _add(band, "ColorTable"), _add(band, "CategoryNames")
        for name, color in zip(("no data", *tags.classes.names), tags.colors, strict=True):
            _add(table, "Entry", None, **{f"c{n}": value for n, value in enumerate(color, 1)})
            _add(names, "Category", name)
    for window, name in parts.items():
        source, (height, width) = _add(band, "SimpleSource"), window.shape
        _add(source, "SourceFilename", name, relativeToVRT=1)
        _add(source, "SourceBand", "1")
        _add(source, "SrcRect", xOff=0, yOff=0, xSize=width, ySize=height)
        _add(source, "DstRect", xOff=window.left, yOff=window.top, xSize=width, ySize=height)
    # These take no room: they have readers use the tiles' own overviews.
    if levels := range(1, ((max(grid.shape) - 1) // _BLOCK).bit_length() + 1):
        _add(root, "OverviewList", " ".join(str(2**n) for n in levels), resampling="nearest")
    return bytes(tostring(root, "utf-8"))


def parts_of(content: bytes) -> list[str]:
    """Raises InputError for a VRT unlike ours, which could name any file or host."""
    refusal = InputError("the asset is not a GeoTIFF, or a mosaic that cropcube wrote")
    if b"<!" in content:
        raise refusal
    try:
        root = fromstring(content)
    except ParseError:
        raise refusal from None
    words = (word for each in root.iter() for word in (each.tag, *each.attrib))
    files = list(root.iter("SourceFilename"))
    if (
        tostring(root, "utf-8") != content
        or not all(map(_WORDS.fullmatch, words))
        or any("SourceFilename" in each.attrib for each in root.iter())
        or any(file.attrib != {"relativeToVRT": "1"} or len(file) for file in files)
        or not all(_PART.fullmatch(file.text or "") for file in files)
    ):
        raise refusal
    return [str(file.text) for file in files]


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    child = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    child.text = text
    return child
