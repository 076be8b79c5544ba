"""Training on tables of samples, and predicting tables and rasters with the result."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT
from scipy.ndimage import binary_dilation
from typer.testing import CliRunner

import cropcube
from benchmarks import transfer
from cropcube.cli.app import app
from cropcube.learning.seen import trained_on
from cropcube.reading.samples import read_samples
from cropcube.simulate import covers
from cropcube.space.grid import LONLAT, transformer
from cropcube.space.masks import mask_of
from cropcube.space.windows import Window
from cropcube_models.spec import read_spec
from tests.jobs import CORNER, write_raster

BANDS = [covers.BANDS.index(band) for band in transfer.BANDS]
NAMES = {1: "corn", 5: "soybean"}


def samples(count, seed, late=0):
    """Simulated fields, as the pixels of a raster 40 wide, with a tenth of the months cloudy."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(
        [covers.first_kind(c) for c in (covers.CORN, covers.SOYBEAN, covers.GRASS)], count
    )
    kinds += rng.integers(covers.TRAITS, size=count)
    series = np.stack(
        [covers.spectra(day - late)[BANDS][:, kinds].T for day in range(106, 300, 30)], 1
    )
    series[rng.random(series.shape[:2]) < 0.1] = np.nan
    labels = [NAMES.get(code, "other") for code in covers.CDL_CODES[kinds]]
    rows, columns = np.divmod(np.arange(count), 40)
    lon, lat = transformer("EPSG:32615", LONLAT).transform(*CORNER @ (columns + 0.5, rows + 0.5))
    return transfer.frame_of(labels, series.round(4)).assign(lon=lon, lat=lat)


def saved(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path


def predicted(model, frame, folder, **options):
    result = cropcube.predict(model, saved(frame, folder / "in.csv"), folder / "out.csv", **options)
    return pd.read_csv(result.table).predicted, result


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    table = saved(samples(800, 0), folder / "train.csv")
    line = ["train", "--samples", table, "--out", folder / "model", "--steps", 300, "--json"]
    line.append("--exact-places")
    ran = CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)
    assert json.loads(ran.stdout)["classes"] == ["corn", "soybean", "other"]
    return folder / "model"


def test_a_table_comes_back_whole_with_a_class_for_each_row(model, tmp_path):
    frame = samples(400, 1).assign(plot="007")
    frame.iloc[5, :42] = np.nan
    found, result = predicted(model, frame, tmp_path)
    assert (found == frame.label).mean() > 0.9
    assert pd.isna(found[5]) and result.cloudy == 1 and result.warnings == []
    kept = pd.read_csv(result.table, dtype={"plot": str})[frame.columns]
    pd.testing.assert_frame_equal(kept, frame, check_dtype=False, atol=1e-6)


def test_a_table_saved_another_way_gives_the_same_classes(model, tmp_path):
    frame = samples(80, 1)
    expected = predicted(model, frame, tmp_path)[0]
    frame[frame.columns[::-1]].rename(columns=str.upper).to_excel(tmp_path / "a.xlsx", index=False)
    stored = frame.iloc[:, :42].mul(1e4).round().fillna(-9999)
    for path, options in [
        (tmp_path / "a.xlsx", {}),
        (saved(frame, tmp_path / "b.csv", sep=";", decimal=","), {}),
        (saved(stored, tmp_path / "c.csv"), {"scale": 1e-4}),
    ]:
        out = cropcube.predict(model, path, tmp_path / "again.parquet", **options).table
        assert pd.read_parquet(out).predicted.tolist() == expected.tolist()


def test_it_maps_a_raster_alike_and_its_own_points_never_count(model, tmp_path):
    frame = samples(1600, 1)
    stack = frame.iloc[:, :42].to_numpy(np.float32).T.reshape(42, 40, 40)
    image = write_raster(tmp_path / "image.tif", stack, names=list(frame.columns[:42]))
    cropcube.predict(model, image, tmp_path / "map.tif", precision="float32")
    with rasterio.open(tmp_path / "map.tif") as file:
        mapped = np.array(["", "corn", "soybean", "other"])[file.read(1).ravel()]
    assert (mapped == predicted(model, frame, tmp_path)[0]).all()
    # The training points are the first 20 rows of pixels, and each hides its neighbours too.
    result = cropcube.assess(tmp_path / "map.tif", tmp_path / "in.csv")
    assert (result.training_pixels, result.accuracy["pixels"]) == (21 * 40, 19 * 40)

    with rasterio.open(tmp_path / "map.tif") as file, WarpedVRT(file, crs="EPSG:5070") as warped:
        place = warped.crs, warped.transform
        write_raster(tmp_path / "warped.tif", warped.read(), *place, tags=file.tags(), nodata=0)
    result = cropcube.assess(tmp_path / "warped.tif", tmp_path / "in.csv")
    assert result.training_pixels == pytest.approx(21 * 40, abs=40)


def test_only_reflectance_is_learnt_and_marks_for_no_data_are_cloud(tmp_path):
    frame = samples(60, 1).filter(regex="_[14]$|label")
    frame.loc[0, "red_1"] = np.nan
    clean = read_samples(saved(frame, tmp_path / "a.csv"))
    frame.loc[0, "red_1"] = 65535
    more = frame.assign(cdl_2020=1, cdl_2021=5, date_1="May", date_2="July")
    more = read_samples(saved(more, tmp_path / "b.csv"))
    assert more.inputs.bands == tuple(transfer.BANDS)
    np.testing.assert_array_equal(more.series(more.inputs), clean.series(clean.inputs))
    # A model that was trained on another layer of a raster finds it.
    assert more.series(replace(more.inputs, bands=("cdl",)))[0].tolist() == [[1], [5]]


def learnt(frame, folder, year=None, **options):
    """The pixels of the simulated raster that a model of this table must not be assessed on."""
    path, grid = saved(frame, folder / "t.csv"), GeoBox((40, 40), CORNER, "EPSG:32615")
    options |= {"steps": 1, "exact_places": True}
    spec = read_spec(cropcube.train(samples=path, out=folder / "m", **options).model)
    return mask_of(trained_on(spec, grid, year, None), Window(0, 0, 40, 40))


def test_training_places_are_known_however_the_table_gives_them(tmp_path, capsys):
    frame = samples(1600, 1).sample(150, random_state=0)
    frame.iloc[:20, frame.columns.get_loc("label")] = ""
    frame.iloc[20:30, frame.columns.get_loc("lon")] = np.nan

    def around(rows):
        return binary_dilation(np.isin(range(1600), rows).reshape(40, 40), np.ones((3, 3)))

    bare, expected = frame.drop(columns=["lon", "lat"]), around(frame.index[30:])
    x, y = transformer(LONLAT, "EPSG:32615").transform(frame.lon, frame.lat)
    assert (learnt(frame, tmp_path) == expected).all()
    assert "10 labelled rows have no lon and lat" in capsys.readouterr().err
    assert (learnt(bare.assign(X=frame.lon, Y=frame.lat), tmp_path) == expected).all()
    metres = bare.assign(x=np.where(np.isfinite(x), x, np.nan), y=np.nan_to_num(y, posinf=0))
    assert (learnt(metres, tmp_path, crs="EPSG:32615") == expected).all()
    assert not learnt(bare.assign(x=110, y=40), tmp_path).any()  # pixels, not a place in China
    dated = frame.assign(year=[2020] * 100 + [2021] * 50)
    assert (learnt(dated, tmp_path, 2021) == around(frame.index[100:])).all()
    corners = transformer("EPSG:32615", LONLAT).transform(*CORNER @ np.array([[5, 25], [5, 25]]))
    field = shapely.box(*np.transpose(corners).ravel())
    assert learnt(bare.assign(wkt=field.wkt), tmp_path)[7:23, 7:23].all()


def test_columns_keep_their_kind_in_another_format(model, tmp_path):
    frame = samples(30, 1).assign(plot="007", count=3)
    out = cropcube.predict(model, saved(frame, tmp_path / "a.csv"), tmp_path / "a.parquet").table
    kept = pd.read_parquet(out)[frame.columns]
    pd.testing.assert_frame_equal(kept, frame, check_dtype=False)
    assert kept["count"].dtype == int
    ids = pd.array([2**60 + 1] * 29 + [None], "Int64")
    frame.assign(id=ids, geometry=b"\xc6", tags=[[1, 2]] * 30).to_parquet(tmp_path / "b.parquet")
    cropcube.predict(model, tmp_path / "b.parquet", tmp_path / "b.xlsx")
    out = cropcube.predict(model, tmp_path / "b.parquet", tmp_path / "b.csv").table
    first = pd.read_csv(out, dtype=str).loc[0, ["id", "geometry", "tags"]]
    assert first.tolist() == [str(2**60 + 1), "c6", "[1 2]"]


def test_a_late_season_is_named_and_mended_by_alignment_or_field_points(tmp_path):
    # Augmentation alone would carry the model this far.
    table = saved(samples(800, 0), tmp_path / "train.csv")
    model = cropcube.train(samples=table, out=tmp_path / "rigid", steps=200, augment=False).model
    frame = samples(800, 2, late=35)
    plain, result = predicted(model, frame, tmp_path)
    assert "days later" in result.warnings[0]
    before = (plain == frame.label).mean()
    assert (
        predicted(model, frame, tmp_path, align="shift")[0] == frame.label
    ).mean() > before + 0.05
    points = samples(50, 3, late=35).replace({"corn": "玉米", "soybean": "大豆", "other": "草地"})
    table = saved(points.rename(columns={"label": "作物"}), tmp_path / "点.csv", encoding="gbk")
    tuned = cropcube.train(samples=table, base=model, out=tmp_path / "tuned", encoding="gbk").model
    assert (predicted(tuned, frame, tmp_path)[0] == frame.label).mean() > max(before + 0.05, 0.88)


def test_mistakes_are_named_and_nothing_is_lost(model, tmp_path):
    frame, mine = samples(60, 1), saved(pd.DataFrame({"a": [1], "b": [2]}), tmp_path / "mine.csv")
    for changed, cause in [
        (frame.iloc[:, :36], "takes 7 period"),
        (frame.drop(columns="nir_3"), "do not make whole periods"),
        (frame.drop(columns=frame.filter(like="nir").columns), "needs the band"),
        (frame.iloc[:, :42] * 1e4, "not reflectance"),
        (frame[["label", "lon"]], "no columns of reflectance"),
        (frame.assign(predicted="x"), "of its own"),
    ]:
        with pytest.raises(cropcube.InputError, match=cause):
            predicted(model, changed, tmp_path)
    table = saved(frame, tmp_path / "in.csv")
    for target, cause in [(mine, "holds no predictions"), (table, "different files")]:
        with pytest.raises(cropcube.InputError, match=cause):
            cropcube.predict(model, table, target)
    assert mine.read_text() == "a,b\n1,2\n"
    for changed, options, cause in [
        (frame.drop(columns="label"), {}, "label"),
        (frame.assign(lon=126.0, lat=49.0), {}, "lies in China"),
        (frame.replace({"corn": "corm"}), {"base": model}, "did you mean corn"),
        (frame, {"base": model, "out": model}, "would replace"),
    ]:
        with pytest.raises(cropcube.InputError, match=cause):
            cropcube.train(samples=saved(changed, table), **{"out": tmp_path / "m", **options})


@pytest.mark.slow
@pytest.mark.parametrize("task", transfer.TASKS["test"], ids=lambda task: task.title)
def test_real_series_are_classified_better_than_by_a_forest(task, shared, tmp_path):
    (source, target), run = task.frames(), transfer.Runner(tmp_path)
    ours = task.score(target.label, run.predict(run.train(source), target))[0]
    theirs = task.score(target.label, transfer.forest(source, target, 0))[0]
    assert ours > theirs + (0.2 if task.measure == "crops" else 0.02)
