"""What is made from a finished map: COGs, accuracy against labels, areas and polygons."""

from pathlib import Path

import numpy as np
import pyogrio
import rasterio
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.suite import inputs
from benchmarks.suite.harness import Feature, Trial, Verdict, calling, command, equal, peer, result
from benchmarks.suite.inputs import IOWA, cached

CLASSES = "corn=1,soybean=2,other=3"
_ALBERS, _UTM = "EPSG:5070", "EPSG:32615"
_SPECKLE = 0.002  # the share of lone pixels of a random class


def grid(scale: int) -> GeoBox:
    side = inputs.side(3600, scale)
    return GeoBox((side, side), Affine(30, 0, 100_005, 0, -30, 2_300_025), _ALBERS)


def _fields(side: int) -> np.ndarray:
    """The CDL codes of a simulated region, repeated."""
    with rasterio.open(IOWA.labels(1)) as source:
        return np.pad(source.read(1), (0, side), "wrap")[:side, :side]


def _write(path: Path, values: np.ndarray, crs: str, transform: Affine) -> None:
    with rasterio.open(
        path, "w", "COG", *values.shape, 1, crs, transform, "uint8", nodata=0, compress="deflate",
        level=3, overview_resampling="nearest",
    ) as target:  # fmt: skip
        target.write(values, 1)


def class_map(scale: int) -> Path:
    """A COG, with the same map as Zarr, zones, and labels on a UTM grid beside it."""

    def make(folder: Path) -> None:
        box, random = grid(scale), np.random.default_rng(scale)
        codes = _fields(box.width)
        classes = np.array([3, 1, 3, 3, 3, 2, *[3] * 250], np.uint8)[codes]
        lone = random.integers(classes.size, size=round(_SPECKLE * classes.size))
        classes.flat[lone] = random.integers(1, 4, len(lone))
        _write(folder / "map.tif", classes, _ALBERS, box.affine)
        inputs.write_zones(folder / "zones.json", tuple(box.boundingbox), _ALBERS, 30 * scale)
        around = box.to_crs(_UTM, resolution=30)
        _write(folder / "labels.tif", _fields(max(around.shape)), _UTM, around.affine)

    return cached(f"map-{scale}", make) / "map.tif"


def _title(scale: int) -> str:
    return f"{grid(scale).width} px of three classes"


def cog(scale: int) -> Trial:
    from benchmarks.suite.exporting import store_map

    store = cached(f"map-{scale}-store", lambda to: store_map(class_map(scale), to / "map.zarr"))
    arguments = store / "map.zarr", class_map(scale)

    def check(ours: Path, theirs: Path) -> Verdict:
        with rasterio.open(ours / "out.tif") as own, rasterio.open(theirs / "out.tif") as other:
            is_alike = own.overviews(1) == other.overviews(1)
            return equal(is_alike * np.mean(own.read() == other.read()), 1, "pixels")

    ours = calling("benchmarks.suite.exporting:export", *arguments)
    return Trial(f"{_title(scale)}, from Zarr", None, ours, peer("cog:write", *arguments), check)


def labels(scale: int) -> Trial:
    path = class_map(scale)
    reference, classes = path.with_name("labels.tif"), "corn=1,soybean=5,other="

    def make(folder: Path) -> None:
        from benchmarks.suite.exporting import export, store_map

        store_map(path, folder / "map.zarr")
        export(folder / "map.zarr", path, folder / "map.tif")

    def check(ours: Path, theirs: Path) -> Verdict:
        own, other = np.array(result(ours)["accuracy"]["confusion"]), np.array(result(theirs))
        return equal(1 - np.abs(own - other).sum() / own.sum(), 0.999, "counts")

    tagged = cached(f"map-{scale}-tagged", make) / "map.tif"
    return Trial(
        f"{_title(scale)}, assessed against labels in another CRS",
        command("assess", tagged, "--reference", reference, "--classes", classes, "--json"),
        calling(
            "cropcube:assess", tagged, reference, classes=classes, loads="cropcube.reading.labels"
        ),
        peer("confusion:count", tagged, reference),
        check,
    )


def areas(scale: int) -> Trial:
    path = class_map(scale)
    zones = path.with_name("zones.json")

    def check(ours: Path, theirs: Path) -> Verdict:
        own, other = result(ours)["areas"][1:], result(theirs)
        gap = max(abs(z["classes"]["corn"]["counted"] / other[z["zone"]] - 1) for z in own)
        return Verdict(f"each zone's corn within {gap:.2%}", gap < 0.01)

    options = "--classes", CLASSES, "--zones", zones, "--zone-field", "code", "--json"
    return Trial(
        f"{_title(scale)}, in {30 * scale} zones",
        command("area", path, *options),
        calling(
            "cropcube:area", path, classes=CLASSES, zones=zones, zone_field="code", loads="pyogrio"
        ),
        peer("zonal_areas:corn", path, zones),
        check,
    )


def polygons(scale: int) -> Trial:
    path = class_map(scale)

    def check(*folders: Path) -> Verdict:
        own, other = (
            np.sort(pyogrio.raw.read(folder / "out.gpkg", columns=["hectares"])[3][0])
            for folder in folders
        )
        is_equal = own.shape == other.shape and np.allclose(own, other)
        return Verdict(f"{len(own):,} polygons of the same areas", is_equal)

    return Trial(
        _title(scale),
        command("polygons", path, "out.gpkg", "--classes", CLASSES, "--only", "corn"),
        calling(
            "cropcube:polygons", path, "out.gpkg", classes=CLASSES, only="corn", loads="pyogrio"
        ),
        peer("shapes:write", path, "out.gpkg"),
        check,
    )


FEATURES = (
    Feature("cog", "zarr, GDAL's COG driver", cog),
    Feature("labels", "rasterio, NumPy", labels),
    Feature("areas", "exactextract", areas),
    Feature("polygons", "rasterio.features", polygons),
)
