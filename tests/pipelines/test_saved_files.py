"""Each kind of user's file, as people save it, gives what the clean one gives."""

import json
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pyogrio
import pytest
import shapely

from cropcube.errors import InputError
from cropcube.job.load import load_job
from cropcube.reading.field_data import read_field_data
from cropcube.reading.samples import read_samples
from cropcube.space.boundary import read_boundary
from cropcube.space.grid import LONLAT, reproject
from cropcube.spectra.reading.sources import read as read_spectra
from cropcube.yields.options import Options
from cropcube.yields.series import read_series
from cropcube.yields.statistics import read_statistics


def points(path, encoding):
    data = read_field_data(path, encoding=encoding)
    return data.labels.tolist(), shapely.get_coordinates(data.geometries)


def yields(path, encoding):
    frame = read_statistics([path], Options(encoding=encoding)).frame
    return frame.zone.tolist(), frame[["year", "value"]].to_numpy()


def spectra(path, encoding):
    found = read_spectra(path, encoding=encoding)
    return found.columns.iloc[:, 0].tolist(), found.values


def samples(path, encoding):
    found = read_samples(path, encoding=encoding)
    return found.table.text(found.table.require("label")).tolist(), found.series(found.inputs)[:, 0]


NAMES = ["玉米", "Léon"]
TABLES = {
    points: (["crop", "lon", "lat"], [[-93.25, 42.5], [-93.125, 41.75]]),
    yields: (["zone", "year", "yield"], [[2020, 3150.5], [2021, 2.25]]),
    spectra: (["species", 500, 501, 502], [[0.25, 0.125, 0.5], [0.31, 0.32, 0.33]]),
    samples: (["label", "red_1", "nir_1"], [[0.125, 0.25], [0.0625, 0.5]]),
}
WAYS = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "titles and empty rows": lambda text: "Survey\n\n" + text.replace("\n", "\n,,\n\n"),
    "capitals": lambda text: text.partition("\n")[0].upper() + text[text.index("\n") :],
    "macos": lambda text: unicodedata.normalize("NFD", text),
    "code fence": lambda text: f"```\n{text}```\n",
}


@pytest.mark.parametrize("way", [*WAYS, "gbk", "xlsx"])
@pytest.mark.parametrize("reader", TABLES)
def test_tables(tmp_path, reader, way):
    header, numbers = TABLES[reader]
    rows = [header, *([name, *row] for name, row in zip(NAMES, numbers, strict=True))]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    path, encoding = tmp_path / "调查 (2).CSV", "gbk" if way == "gbk" else "utf-8"
    path.write_bytes(WAYS.get(way, str)(text).encode(encoding))
    if way == "xlsx":
        book = openpyxl.Workbook()
        for row in (["Survey"], [], *rows):
            book.active.append(row)
        book.save(path := path.with_suffix(".xlsx"))
    if way == "gbk":
        with pytest.raises(InputError, match="encoding option"):
            reader(path, "utf-8")
    names, values = reader(path, encoding)
    assert names == NAMES
    np.testing.assert_allclose(values, numbers)


@pytest.mark.parametrize("day", ["2020-07-31", "31.07.2020", "7/31/2020", "2020年7月31日"])
def test_dates_and_fills_of_regional_means(tmp_path, day):
    (tmp_path / "a.csv").write_text(f"zone,date,ndvi\nA,{day},0.5\nA,{day},-9999\n")
    seen = read_series([tmp_path / "a.csv"], "utf-8", None, {})
    (means,) = (values for values in vars(seen.imagery).values() if values is not None)
    assert seen.years.tolist() == [2020] and np.nansum(means) == means.ravel()[6] == 0.5


def test_a_row_of_nothing_but_cloud_keeps_its_place(tmp_path):
    (tmp_path / "a.csv").write_text("Title,\n,\nred_1,nir_1\n,\n0.1,0.5\n\n,\n0.2,0.5\n,\n\n")
    found = read_samples(tmp_path / "a.csv")
    red = found.series(found.inputs)[:, 0, 0]
    np.testing.assert_allclose(red, [np.nan, 0.1, np.nan, 0.2, np.nan])


def test_wavelengths_as_numpy_writes_them(tmp_path):
    (tmp_path / "a.csv").write_text("id,9.990e+02,1.000e+03,1.001e+03\na,.1,.2,.3\nb,.2,.2,.3\n")
    assert read_spectra(tmp_path / "a.csv").wavelengths.tolist() == [999, 1000, 1001]


ZONES = {
    "爱辉": shapely.MultiPolygon(
        [shapely.box(126, 49, 126.1, 49.1), shapely.box(127, 49, 127.1, 49.1)]
    ),
    "嫩江": shapely.box(125, 49, 125.1, 49.1),
}


def vector(path, crs=LONLAT, change=lambda shape: shape, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    shapes = shapely.to_wkb([change(reproject(each, LONLAT, crs)) for each in ZONES.values()])
    options = {"crs": crs, "geometry_type": "Unknown", "encoding": "UTF-8", **options}
    pyogrio.raw.write(path, shapes, [np.array([*ZONES], object)], ["Name"], **options)
    return path


def zipped(path, suffix=".zip"):
    with zipfile.ZipFile(target := path.parent.with_suffix(suffix), "w") as archive:
        for file in path.parent.iterdir():
            archive.write(file, f"{path.parent.name}/{file.name}")
            archive.writestr(f"__MACOSX/{path.parent.name}/._{file.name}", "")
    return target


def rewritten(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def capitals(path):
    for file in list(path.parent.iterdir()):
        file.rename(file.with_suffix(file.suffix.upper()))
    return path.with_suffix(".SHP")


def unnamed(path, encoding):
    vector(path, encoding=encoding).with_suffix(".cpg").unlink()
    return path


BOUNDARIES = {
    "bom": lambda at: rewritten(vector(at / "a.geojson"), lambda data: b"\xef\xbb\xbf" + data),
    "projected geojson": lambda at: vector(at / "a.geojson", "EPSG:32652"),
    "gauss-krueger": lambda at: vector(at / "a.shp", "EPSG:4530"),
    "heights": lambda at: vector(at / "a.gpkg", change=shapely.force_3d),
    "with a line": lambda at: vector(
        at / "a.gpkg", change=lambda shape: shapely.GeometryCollection([shape, shape.boundary])
    ),
    "capitals": lambda at: capitals(vector(at / "a.shp")),
    "no cpg": lambda at: unnamed(at / "a.shp", "UTF-8"),
    "zipped folder": lambda at: zipped(vector(at / "县.shp")),
    "zipped geojson": lambda at: zipped(vector(at / "县.geojson")),
    "kml": lambda at: vector(at / "a.kml", driver="KML"),
    "kmz": lambda at: zipped(vector(at / "doc.kml", driver="KML"), ".kmz"),
    "odd folder": lambda at: vector(at / "a.shp").parent.rename(at.with_name("a!b #1;")) / "a.shp",
}


@pytest.mark.parametrize("way", BOUNDARIES)
def test_boundaries(tmp_path, way):
    found = read_boundary(BOUNDARIES[way](tmp_path / "黑河 [2]"), zone_field="name")
    assert found.zones.keys() == ZONES.keys()
    for name, zone in found.zones.items():
        assert reproject(zone, found.crs, LONLAT).hausdorff_distance(ZONES[name]) < 1e-5


@pytest.mark.parametrize(
    "saved",
    [
        lambda at: unnamed(at / "a.shp", "GBK"),
        lambda at: rewritten(vector(at / "a.geojson"), lambda data: data.decode().encode("gbk")),
    ],
)
def test_a_boundary_in_gbk_must_say_so(tmp_path, saved):
    with pytest.raises(InputError, match="encoding option"):
        read_boundary(path := saved(tmp_path), zone_field="name")
    assert read_boundary(path, zone_field="name", encoding="gbk").zones.keys() == ZONES.keys()


def test_boundaries_that_would_be_misread_are_refused(tmp_path):
    document = json.loads(vector(tmp_path / "a.geojson").read_text())
    document["features"][1]["type"] = "feature "
    (tmp_path / "a.geojson").write_text(json.dumps(document))
    degrees = vector(tmp_path / "b.gpkg", "EPSG:32652", lambda _: ZONES["嫩江"])
    swapped = vector(tmp_path / "c.gpkg", change=lambda s: shapely.transform(s, np.fliplr))
    for path, cause in (
        (tmp_path / "a.geojson", "feature 2 .* has the type 'feature '"),
        (degrees, "0 m across .* true CRS"),
        (swapped, "swapped"),
    ):
        with pytest.raises(InputError, match=cause):
            read_boundary(path)


def test_job_files(tmp_path):
    clean = 'name = "Léon"\nyears = [2021]\n[area]\nbbox = [1, 2, 3, 4]\n[composite]\n'

    def loaded(text):
        (tmp_path / "作业 1.toml").write_bytes(text.encode())
        return load_job(tmp_path / "作业 1.toml")

    assert loaded("\ufeff" + clean.replace("\n", "\r\n").replace("area", "Area")) == loaded(clean)
    assert loaded(unicodedata.normalize("NFD", clean)).years == (2021,)
    with pytest.raises(InputError, match=r"line 1.*no-break"):
        loaded(clean.replace(" ", "\xa0"))
