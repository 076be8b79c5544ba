import json
import shutil

import numpy as np
import pyogrio
import pyproj
import pytest
import shapely

from cropcube.errors import InputError
from cropcube.reading.field_data import read_field_data
from cropcube.space import gcj02
from cropcube_models.classes import SCHEMES

# Shanghai, Shenzhen and Beijing, from the test values of the eviltransform library.
WGS84 = np.array([[121.5272106, 31.1774276], [113.912316, 22.543847], [116.377817, 39.911954]])
GCJ02 = np.array(
    [[121.531541859, 31.175303984], [113.917176481, 22.540796132], [116.384047225, 39.913345455]]
)


def read(tmp_path, text, **options):
    (tmp_path / "points.csv").write_text(text)
    return read_field_data(tmp_path / "points.csv", **options)


def places(data):
    return shapely.get_coordinates(data.geometries)


def test_shifted_coordinates_come_back_within_centimetres():
    np.testing.assert_allclose(gcj02.from_gcj02(GCJ02), WGS84, atol=3e-7, rtol=0)
    # coordtransform's example: this point in BD-09 is that one in GCJ-02.
    baidu = gcj02.from_bd09(np.array([[116.41036949371029, 39.92133699351021]]))
    same = gcj02.from_gcj02(np.array([[116.404, 39.915]]))
    np.testing.assert_allclose(baidu, same, atol=1e-8, rtol=0)


def test_where_a_datum_is_needed():
    heihe, fuyuan, mohe, kashgar = (127.5, 50.2), (134.3, 48.4), (122.5, 53), (76, 39.5)
    assert gcj02.in_china(np.array([heihe, fuyuan, mohe, kashgar, (109.5, 18.3)])).all()
    delhi, seoul, hanoi, ulaanbaatar = (77.2, 28.6), (127, 37.5), (105.8, 21), (106.9, 47.9)
    assert not gcj02.in_china(np.array([delhi, seoul, hanoi, ulaanbaatar, (-93, 42)])).any()


def test_a_chinese_table_must_name_its_datum(tmp_path):
    text = "经度,纬度,作物\n" + "".join(f"{x},{y},玉米\n" for x, y in GCJ02)
    with pytest.raises(InputError, match=r"row 2 .* China.*gcj02"):
        read(tmp_path, text)
    data = read(tmp_path, text, datum="GCJ-02")
    np.testing.assert_allclose(places(data), WGS84, atol=3e-7, rtol=0)
    assert data.classes(SCHEMES["cdl-corn-soy"]).tolist() == [1, 1, 1]


def test_a_datum_and_a_year_for_each_row(tmp_path):
    text = "lon,lat,crop,datum,year\n{},{},a,gcj02,2020\n{},{},b,WGS 84,2021\n"
    data = read(tmp_path, text.format(*GCJ02[0], *WGS84[1]))
    np.testing.assert_allclose(places(data), WGS84[:2], atol=3e-7, rtol=0)
    assert data.of_year(2021).labels.tolist() == ["b"]
    with pytest.raises(InputError, match="option says"):
        read_field_data(data.path, datum="bd09")


def test_degrees_and_minutes_and_projected_coordinates(tmp_path):
    data = read(tmp_path, "Longitude (°)\tLAT\tlabel\n93°30'W\t42°15'36\"N\tcorn\n")
    np.testing.assert_allclose(places(data), [[-93.5, 42.26]])
    data = read(tmp_path, "x,y,label\n500000,0,corn\n", crs="EPSG:32615")
    np.testing.assert_allclose(places(data), [[-93, 0]], atol=1e-9)


@pytest.mark.parametrize(
    ("row", "message"),
    [("48.2,126.5,corn", "swap"), ("500000,4600000,corn", "crs"), (",42,corn", "no coordinates")],
)
def test_misplaced_points_are_named(tmp_path, row, message):
    with pytest.raises(InputError, match=f"row 3 .*{message}"):
        read(tmp_path, f"lon,lat,label\n-93,42,corn\n{row}\n")


def test_vector_files_give_the_same_polygons(tmp_path):
    field = shapely.box(126, 48, 126.001, 48.001)
    project = pyproj.Transformer.from_crs(4326, 32652, always_xy=True).transform
    wkb = shapely.to_wkb([shapely.transform(field, project, interleaved=False)])
    (tmp_path / "in/folder").mkdir(parents=True)
    for name in ("a.gpkg", "in/folder/a.shp"):
        values = [np.array(["大豆"], object)]
        options = {"geometry_type": "Polygon", "crs": "EPSG:32652", "encoding": "UTF-8"}
        pyogrio.raw.write(tmp_path / name, wkb, values, ["作物"], **options)
    shutil.make_archive(tmp_path / "a", "zip", tmp_path / "in")
    feature = {
        "type": "Feature",
        "properties": {"Crop": "大豆"},
        "geometry": field.__geo_interface__,
    }
    (tmp_path / "a.geojson").write_text(json.dumps(feature))
    for name in ("a.gpkg", "in/folder/a.shp", "a.zip", "a.geojson"):
        data = read_field_data(tmp_path / name)
        assert data.labels.tolist() == ["大豆"]
        assert data.geometries[0].hausdorff_distance(field) < 1e-8
    (tmp_path / "in/folder/a.prj").unlink()
    with pytest.raises(InputError, match="names no CRS"):
        read_field_data(tmp_path / "in/folder/a.shp")
