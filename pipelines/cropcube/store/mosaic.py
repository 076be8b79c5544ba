"""The VRT that joins the COG tiles of a very large map into one raster."""

import re
from collections.abc import Mapping
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, tostring

from odc.geo.geobox import GeoBox

from cropcube.errors import InputError, as_input_error
from cropcube.space.windows import Window
from cropcube.store.cog import MapTags
from cropcube_catalog.access import Access
from cropcube_catalog.hrefs import resolve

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
    band.extend([_source(window, name) for window, name in parts.items()])
    # These take no room: they have readers use the tiles' own overviews.
    if levels := range(1, ((max(grid.shape) - 1) // _BLOCK).bit_length() + 1):
        _add(root, "OverviewList", " ".join(str(2**n) for n in levels), resampling="nearest")
    return bytes(tostring(root, "utf-8"))


def files_of(href: str, access: Access | None) -> dict[Window, str]:
    """Where each tile of one of our mosaics is. Any other raster has none."""
    if not href.endswith(SUFFIX):
        return {}
    with as_input_error():
        content = (access or Access(href)).read(href)
    try:
        return {window: resolve(name, href) for window, name in parts_of(content).items()}
    except InputError:
        return {}


def parts_of(content: bytes) -> dict[Window, str]:
    """Raises InputError for a VRT unlike ours, which could name any file or host."""
    refusal = InputError("the asset is not a GeoTIFF, or a mosaic that cropcube wrote")
    try:
        root, parts = fromstring(content.replace(b"<!", b"<")), {}  # no entity is ever expanded
        for source in root.iter("SimpleSource"):
            file, _, _, place = source
            left, top, width, height = map(int, place.attrib.values())
            window, name = Window(top, left, top + height, left + width), str(file.text)
            if _PART.fullmatch(name) and tostring(source) == tostring(_source(window, name)):
                parts[window] = name
    except (ParseError, ValueError):
        raise refusal from None
    words = [word for each in root.iter() for word in (each.tag, *each.attrib)]
    is_plain = tostring(root, "utf-8") == content and all(map(_WORDS.fullmatch, words))
    if not is_plain or words.count("SourceFilename") != len(parts):
        raise refusal
    return parts


def _source(window: Window, name: str) -> Element:
    source, (height, width) = Element("SimpleSource"), window.shape
    _add(source, "SourceFilename", name, relativeToVRT=1)
    _add(source, "SourceBand", "1")
    _add(source, "SrcRect", xOff=0, yOff=0, xSize=width, ySize=height)
    _add(source, "DstRect", xOff=window.left, yOff=window.top, xSize=width, ySize=height)
    return source


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: object) -> Element:
    child = SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    child.text = text
    return child
