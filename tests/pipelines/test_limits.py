"""Input past a limit of docs/limits.md is refused before memory is taken for it."""

import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

import cropcube
from cropcube.errors import InputError
from cropcube.job.schema import AreaTable
from cropcube.job.sites import lay_out
from cropcube.reading.images import RasterImage
from cropcube.space.boundary import read_boundary
from cropcube.tables import formats
from cropcube.tables.read import read_table
from cropcube_catalog.errors import CatalogError
from cropcube_catalog.index import cql
from tests.jobs import YEAR, write_job

UNITED_STATES = {"bbox": [-124.8, 24.5, -66.9, 49.4], "resolution": 10}


def test_the_united_states_fit_at_10_m_and_not_at_1_m():
    grid = lay_out(AreaTable(**UNITED_STATES), 10).grid
    assert grid.width * grid.height > 140e9
    with pytest.raises(InputError, match="over the limit of 1,000,000 a side"):
        lay_out(AreaTable(bbox=UNITED_STATES["bbox"]), 1)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"area": UNITED_STATES, "compute": {"tile": 256}}, "over 1,000,000 tiles"),
        ({"area": UNITED_STATES, "compute": {"tile": 4096}, "cube": {"step": 1}}, "would take"),
    ],
)
def test_too_many_tiles_or_too_large_a_tile(tmp_path, archive, tables, message):
    with pytest.raises(InputError, match=message):
        cropcube.plan(write_job(tmp_path, archive, years=[YEAR], **tables))


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_a_raster_of_ones_own(tmp_path):
    (path := tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="900000" rasterYSize="900000"><VRTRasterBand/></VRTDataset>'
    )
    with pytest.raises(InputError, match="900,000 x 900,000 pixels, over the limit"):
        RasterImage.open(str(path))
    with pytest.raises(InputError, match="900,000 x 900,000 pixels, over the limit"):
        cropcube.area(path, classes="binary")


def test_a_boundary_wider_than_the_earth(tmp_path):
    shape, options = shapely.box(0, 0, 1e13, 1e13), {"geometry_type": "Polygon", "crs": "EPSG:5070"}
    pyogrio.raw.write(tmp_path / "a.gpkg", [shape.wkb], [], [], **options)
    with pytest.raises(InputError, match=r"across .* true CRS"):
        read_boundary(tmp_path / "a.gpkg")


@pytest.mark.parametrize(("name", "read"), [("a.xlsx", read_table), ("a.zip", read_boundary)])
def test_a_small_archive_that_unpacks_to_gigabytes(tmp_path, name, read):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("a.shp", "")
        archive.getinfo("a.shp").file_size = 5 * 2**30  # as its directory then says
    with pytest.raises(InputError, match=r"5\.0 GiB, over the limit"):
        read(tmp_path / name)


def test_a_stray_value_in_a_far_corner_counts_and_a_stray_format_does_not(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b"], [1, 2]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").numbers(["a", "b"]).tolist() == [[1, 2]]
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="column XFD and row 1,048,576, over the limit"):
        read_table(tmp_path / "a.xlsx")


def test_large_and_wide_tables(tmp_path, monkeypatch):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(3 * 2**30)  # sparse
    (tmp_path / "b.csv").write_text(("1," * 20_001 + "\n") * 2)
    for name in ("a.csv", "b.csv"):
        with pytest.raises(InputError, match="over the limit"):
            read_table(tmp_path / name)
    (tmp_path / "a.csv").unlink()
    pq.write_table(pa.table({"a": pa.repeat(0, 10**5)}), tmp_path / "c.parquet")
    monkeypatch.setattr(formats, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "c.parquet")


@pytest.mark.parametrize(
    "filter",
    [" OR ".join(["a = 1"] * 501), "(" * 13 + "a = 1" + ")" * 13, f"a = '{'x' * 10**5}'"],
    ids=["operators", "brackets", "characters"],
)
def test_filters(filter):
    with pytest.raises(CatalogError, match="simplify it"):
        cql.parse(filter)
