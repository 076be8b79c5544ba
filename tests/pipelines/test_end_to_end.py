"""A whole run on real imagery, which takes minutes."""

import pytest
import rasterio

import cropcube
from benchmarks import north_dakota

pytestmark = pytest.mark.slow


def test_north_dakota_is_mapped_better_than_by_a_forest(tmp_path, shared):
    result = cropcube.run(north_dakota.write_job(tmp_path, shared / "data/north-dakota"))
    assert [each.training_pixels for each in result.maps] == [0, 0]
    assert result.accuracy["overall"] >= 0.89
    assert result.accuracy["kappa"] >= 0.82

    model, image = tmp_path / "seed-0/models/default", shared / "data/north-dakota/test/ME_sr.tif"
    maps = []
    for precision in ("float32", "auto"):
        cropcube.predict(model, image, tmp_path / "map.tif", precision=precision)
        with rasterio.open(tmp_path / "map.tif") as file:
            maps.append(file.read(1))
    assert (maps[0] != maps[1])[maps[0] > 0].mean() <= 0.001
