"""What each product family's ids and properties say about an item."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date

from cropcube_catalog.products.sentinel2 import BASELINE_SHIFT
from cropcube_catalog.scenes import Json
from cropcube_catalog.search.query import platform_name

LANDSAT_ID = re.compile(
    r"L[COTEM]0(?P<number>\d)_(?P<level>L[12]\w\w)_(?P<path>\d{3})(?P<row>\d{3})_(?P<day>\d{8})"
    r"(?:_(?P<processed>\d{8}))?_(?P<collection>\d\d)_(?P<tier>T1|T2|RT)"
)
_MODIS_ID = re.compile(r"((M[OYC]D)\w+\.A\d{7}\.h\d\dv\d\d\.\d{3})(?:\.(\d{13}))?")
_HLS_ID = re.compile(r"(HLS\.([LS]30)\.T\w{5}\.\d{7}T\d{6})\.v([\d.]+)")


@dataclass(frozen=True, slots=True)
class Identity:
    platform: str
    acquisition: str | None = None
    """Equal for all versions of one scene, where the family has a way to tell."""
    version: str = ""
    """Sorts later for a newer processing."""
    track: str | None = None
    """The orbit's ground track."""
    rank: int = 0
    tier: str | None = None
    day: date | None = None
    """Where the family fixes the day itself."""
    shift: int = 0
    foreign: bool = False
    """Shares the product's collection or asset keys, but is another product."""
    flaw: str | None = None
    """Why its values cannot be trusted, and what to do."""


def _plain(item: Json) -> Identity:
    return Identity(platform_name(item["properties"].get("platform") or ""))


def _landsat(item: Json) -> Identity:
    properties = item["properties"]
    match = LANDSAT_ID.match(item["id"])
    named = match.groupdict() if match else {}
    platform = _plain(item).platform or (f"landsat-{named['number']}" if named else "")
    path = properties.get("landsat:wrs_path") or named.get("path")
    row = properties.get("landsat:wrs_row") or named.get("row")
    day = str(properties.get("datetime") or properties.get("start_datetime"))[:10]
    # Some providers drop the processing date from the id, but the file names keep it.
    files = (LANDSAT_ID.search(asset.get("href", "")) for asset in item["assets"].values())
    processed = next((each["processed"] for each in files if each and each["processed"]), "")
    return Identity(
        platform,
        acquisition=f"{platform}/{int(path)}/{int(row)}/{day}" if path and row else None,
        version=named.get("processed") or processed,
        track=f"{int(path):03d}" if path else None,
        rank=int(row or 0),
        tier=properties.get("landsat:collection_category") or named.get("tier"),
        foreign=named.get("level", "L2").startswith("L1") or item["id"].endswith("_ST"),
    )


def _modis(item: Json) -> Identity:
    # The id comes first: Planetary Computer's `platform` is empty on items since March 2024.
    match = _MODIS_ID.match(item["id"])
    if not match:
        return _plain(item)
    return Identity(platform_name(match[2]), acquisition=match[1], version=match[3] or "")


def _hls(item: Json) -> Identity:
    match = _HLS_ID.match(item["id"])
    if not match:
        return Identity("s30" if "B8A" in item["assets"] else "l30")
    return Identity(match[2].lower(), acquisition=match[1], version=match[3])


def _sentinel_2(item: Json) -> Identity:
    properties = item["properties"]
    names = f"{properties.get('s2:product_uri', '')} {item['id']}"

    def found(pattern: str, text: str = names) -> str | None:
        match = re.search(pattern, text)
        return match[1] if match else None

    stated = properties.get("s2:processing_baseline")
    baseline = round(float(stated) * 100) if stated else int(found(r"_N(\d{4})_") or 0)
    flaw = None
    if not baseline:
        flaw = "states no s2:processing_baseline, so its offset is unknown; add the property"
    elif baseline >= 400 and "earthsearch:boa_offset_applied" in properties:
        flaw = (
            "is from Earth Search's sentinel-2-l2a, whose items do not reliably say whether the "
            "offset was removed; use the collection sentinel-2-c1-l2a"
        )
    platform = _plain(item).platform or f"sentinel-2{(found(r'S2([A-D])_') or '').lower()}"
    # A tile that two datastrips share has two items, and both are needed.
    strip = found(r"_S(\d{8}T\d{6})", properties.get("s2:datastrip_id", ""))
    tile = found(r"_T(\d\d[A-Z]{3})_")
    orbit = properties.get("sat:relative_orbit") or found(r"_R(\d{3})_")
    return Identity(
        platform,
        acquisition=f"{platform}/{tile}/{strip}" if tile and strip else None,
        version=f"{baseline:04d}/{properties.get('s2:generation_time', '')}",
        track=f"{int(orbit):03d}" if orbit else None,
        rank=9999 - baseline,
        shift=0 if baseline >= 400 else BASELINE_SHIFT,
        foreign="L1C" in names,
        flaw=flaw,
    )


def _cdl(item: Json) -> Identity:
    properties = item["properties"]
    year = int((properties.get("start_datetime") or properties["datetime"])[:4])
    kind = properties.get("usda_cdl:type", "cropland")
    return Identity("cdl", day=date(year, 1, 1), foreign=kind != "cropland")


NAMINGS: Mapping[str, Callable[[Json], Identity]] = {
    "plain": _plain,
    "landsat": _landsat,
    "modis": _modis,
    "hls": _hls,
    "sentinel-2": _sentinel_2,
    "cdl": _cdl,
}
