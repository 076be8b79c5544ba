"""Users' own files in a bucket give what they give on a disk."""

import pickle

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

from benchmarks.yield_cases import simulate
from cropcube.errors import CropcubeError, InputError
from cropcube.job.load import load_job
from cropcube.job.sites import site_years
from cropcube.reading.datasets import open_dataset
from cropcube.reading.labels import Labels
from cropcube.space.windows import Window
from cropcube.steps.labels import find_labels
from cropcube.tables.read import read_table
from cropcube.yields.job import YieldTable, is_done, run_yield
from cropcube.yields.options import Options, expand_paths
from cropcube.yields.statistics import read_statistics
from cropcube_catalog.paths import path_of
from cropcube_models.classes import SCHEMES

pytestmark = pytest.mark.slow

SIDE = 1200
GRID = GeoBox((SIDE, 2 * SIDE), Affine(30, 0, 300_015, 0, -30, 2_000_025), "EPSG:5070")
CODES = np.random.default_rng(0).choice(np.uint8([1, 5, 24]), GRID.shape)
WHOLE, SCHEME = Window.whole(CODES.shape), SCHEMES["cdl-corn-soy"]
CLASSES = np.select([CODES == 1, CODES == 5], [1, 2], 3)
PART = """<SimpleSource><SourceFilename relativeToVRT="1">cdl 2021/{0}.tif</SourceFilename>
<SourceProperties RasterXSize="{2}" RasterYSize="{2}" DataType="Byte"/>
<SrcRect xOff="0" yOff="0" xSize="{2}" ySize="{2}"/>
<DstRect xOff="{1}" yOff="0" xSize="{2}" ySize="{2}"/></SimpleSource>"""


@pytest.fixture
def url(storage, tmp_path):
    (tmp_path / "cdl 2021").mkdir()
    for number, codes in enumerate(np.hsplit(CODES, 2)):
        at = GRID.affine @ Affine.translation(number * SIDE, 0)
        path = tmp_path / f"cdl 2021/{number}.tif"
        with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 1, "EPSG:5070", at, "uint8") as file:
            file.write(codes, 1)
    (tmp_path / "cdl.vrt").write_text(
        f'<VRTDataset rasterXSize="{2 * SIDE}" rasterYSize="{SIDE}"><SRS>EPSG:5070</SRS>'
        f"<GeoTransform>{str(GRID.affine.to_gdal())[1:-1]}</GeoTransform>"
        f'<VRTRasterBand dataType="Byte">{PART.format(0, 0, SIDE)}{PART.format(1, SIDE, SIDE)}'
        "</VRTRasterBand></VRTDataset>"
    )
    shape, crops = shapely.to_wkb([GRID.extent.geom]), [np.array(["大豆"], object)]
    options = {"geometry_type": "Polygon", "crs": "EPSG:5070", "encoding": "UTF-8"}
    pyogrio.raw.write(tmp_path / "县.shp", shape, crops, ["crop"], **options)
    for year in (2020, 2021):
        (tmp_path / f"soy_{year}.csv").write_text(f"zone;year;yield\n黑河;{year};2,5\n")
    return storage.upload(tmp_path, f"数据 {tmp_path.name}")


@pytest.mark.parametrize("source", ["cdl {year}", "cdl 2021/*.tif", "cdl.vrt", "县.shp"])
def test_a_job_finds_its_boundary_and_labels(url, source, storage):
    job = path_of(url) / "job.toml"
    job.put(f'years=2021\nlabels="{source}"\n[area]\nboundary="县.shp"\n[composite]'.encode())
    (unit,) = site_years(load_job(str(job)))
    labels = find_labels(unit, unit.labels, None)
    assert b"cropcube-fetched" not in pickle.dumps((unit, labels))
    left, top = map(round, ~unit.area.grid.affine @ (GRID.affine.c, GRID.affine.f))
    expected = np.full_like(CLASSES, 2) if source == "县.shp" else CLASSES
    np.testing.assert_array_equal(labels.read(WHOLE.shifted(top, left)), expected)

    count, before = len(storage.requests), repr(labels.identity)
    assert len(storage.requests) == count
    assert repr(find_labels(unit, unit.labels, None).identity) == before
    for changed in (path_of(url) / "cdl 2021/1.tif", path_of(url) / "县.dbf"):
        changed.put(changed.read_bytes() + b" ")
    assert repr(find_labels(unit, unit.labels, None).identity) != before


def test_tables_are_read_by_pattern_and_named_by_url(url):
    found = read_statistics(expand_paths(f"{url}/soy_*.csv"), Options()).frame
    assert found[["year", "value"]].to_numpy().tolist() == [[2020, 2.5], [2021, 2.5]]
    (path_of(url) / "bad.csv").put(b"a,a\n1,2\n")
    with pytest.raises(InputError, match=f"^{url}/bad.csv has two columns"):
        read_table(path_of(url) / "bad.csv")
    with pytest.raises(InputError, match="does not exist"):
        read_table(path_of(url) / "absent.csv")
    with pytest.raises(InputError, match="does not exist"), open_dataset(f"{url}/absent.tif"):
        pass


def test_the_yield_step_reads_and_writes_a_bucket(storage, tmp_path):
    case = simulate("weather", 8, range(2017, 2021), bands=("red", "ndvi"), steps=6, bins=8)
    store, figures = case.write(tmp_path)
    top = path_of(storage.upload(tmp_path, "yields"))
    table = YieldTable(table=str(top / figures.name), models="naive", test_years=2020)
    job = table, top / store.name, None, top / "out"
    outcome = run_yield(*job)
    assert len(read_table(outcome.tables["forecasts"]).frame) == 8 and outcome.model.is_dir()
    assert is_done(*job) and run_yield(*job) == outcome
    (top / figures.name).put(figures.read_bytes() + b"01001,2016,40\n")
    assert not is_done(*job)


@pytest.mark.parametrize(
    ("name", "passed"), [("cdl 2021/0.tif", 0), ("cdl 2021/0.tif", 1), ("cdl.vrt", 1)]
)
def test_an_outage_is_not_a_bad_file(url, storage, name, passed):
    labels, start = Labels.from_files([f"{url}/{name}"], GRID, SCHEME), len(storage.requests)
    with (
        storage.faulty(lambda _: 503 if len(storage.requests) >= start + passed else None),
        pytest.raises(CropcubeError, match="503") as caught,
    ):
        labels.read(WHOLE)
    assert not isinstance(caught.value, InputError)
