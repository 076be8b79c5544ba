"""Training on tables of samples, and predicting tables and rasters with the result."""

import json

import numpy as np
import pandas as pd
import pytest
import rasterio
from typer.testing import CliRunner

import cropcube
from benchmarks import transfer
from cropcube.cli.app import app
from cropcube.simulate import covers
from cropcube.space.grid import LONLAT, transformer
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
