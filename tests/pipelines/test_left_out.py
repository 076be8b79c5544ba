"""Field data stay private, and a small site can still be assessed by whoever trained on them."""

import re

import numpy as np
import pandas as pd
import pytest

import cropcube
from cropcube.store import private
from tests.jobs import write_raster
from tests.pipelines.test_safe_defaults import FIELD, PHOTO, QUICK, lonlat, points

# Every cell of the 4.8 km site holds a training point, and each test point is 300 m from one.
LEARNT = np.reshape(np.mgrid[5:160:20, 5:160:20].T, (-1, 2)) + 0.5
LABELS = ["target", "other"] * 32


def test_a_densely_surveyed_site_is_assessed_where_it_was_trained(tmp_path, monkeypatch):
    image = write_raster(tmp_path / "a.tif", np.uint8(PHOTO))
    truth = write_raster(tmp_path / "truth.tif", np.uint8(FIELD))
    halves = [
        points(tmp_path / f"{n}.csv", lonlat(LEARNT[n : n + 32]), LABELS[:32]) for n in (0, 32)
    ]
    tested = [*LEARNT[29:35], *np.add(LEARNT[6:], (10, 0))]
    mixed = points(tmp_path / "test.csv", lonlat(tested), LABELS)
    out = tmp_path / "published"
    base = cropcube.train(image, halves[0], out / "base", **QUICK).model
    model = cropcube.train(image, halves[1], out / "tuned", base=base, **QUICK).model
    map = cropcube.predict(model, image, out / "map.tif").map

    by_points, by_raster = cropcube.assess(map, mixed), cropcube.assess(map, truth)
    assert (by_points.training_pixels, by_points.accuracy["pixels"]) == (6, 58)
    assert (by_raster.training_pixels, by_raster.notes) == (64 * 9, [])
    for record in out.rglob("model.json"):
        wkt = "".join(re.findall(r'"wkt": "(.*?)"', record.read_text()))
        assert wkt
        assert not re.search(r"\.\d{3}", wkt)

    monkeypatch.setenv("CROPCUBE_CACHE", str(tmp_path / "another machine"))
    for made in (map, cropcube.predict(model, image, out / "again.tif").map):
        with pytest.raises(cropcube.InputError, match="where the model was trained"):
            cropcube.assess(made, mixed)


def test_a_key_from_a_file_opens_nothing_outside_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CROPCUBE_CACHE", str(tmp_path))
    private.keep("ab12", [1])
    (tmp_path / "other.json").write_bytes((tmp_path / "places/ab12.json").read_bytes())
    assert (private.recall("ab12"), private.recall("../other")) == ([1], None)
    assert (tmp_path / "places").stat().st_mode & 0o077 == 0


def test_a_labelled_table_gets_its_accuracy_without_the_rows_that_were_learnt(tmp_path):
    frame = pd.DataFrame(lonlat(LEARNT / 4), columns=["lon", "lat"])  # 150 m apart
    frame[["red_1", "nir_1"]] = np.random.default_rng(0).uniform(0.1, 0.5, (64, 2))
    frame["label"] = ["corn", "soybean"] * 32
    learnt, table, out = (tmp_path / f"{name}.csv" for name in ("learnt", "all", "out"))
    frame[:20].to_csv(learnt, index=False)
    model = cropcube.train(samples=learnt, out=tmp_path / "model", steps=1, year=2020).model

    def predicted(rows, **options):
        rows.to_csv(table, index=False)
        return cropcube.predict(model, table, out, **options)

    result, rest = predicted(frame), pd.read_csv(out)[20:]
    assert (result.training_rows, result.accuracy["pixels"]) == (20, 44)
    assert result.accuracy["overall"] == pytest.approx((rest.label == rest.predicted).mean())
    assert predicted(frame, year=2021).accuracy["pixels"] == 64
    assert predicted(frame.assign(year=[2020, 2021] * 32)).training_rows == 10
    assert "64 rows that were learnt from count" in predicted(frame.drop(columns="lon")).notes[0]
    assert predicted(frame.drop(columns="label")).accuracy is None
    assert "did you mean corn" in predicted(frame.assign(label="cron")).notes[0]
    with pytest.raises(cropcube.InputError, match="is a table, not a map"):
        cropcube.assess(out, table)
    with pytest.raises(cropcube.InputError, match=r"give the job a \[map\]"):
        cropcube.predict(model, tmp_path / "composite.zarr", tmp_path / "map.tif")
