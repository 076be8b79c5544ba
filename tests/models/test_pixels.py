import numpy as np
import pytest

from cropcube_models.errors import ModelError
from cropcube_models.pixels import Pixels


@pytest.mark.parametrize(
    ("dtype", "nodata", "missing"),
    [
        ("u2", 0, 0),
        ("i2", -9999.0, -9999),
        ("f4", None, np.nan),
        ("f4", np.nan, np.nan),
        ("f4", -9999, np.inf),
        ("f4", -3.4e38, -3.4e38),
    ],
)
def test_one_missing_band_makes_its_period_missing(dtype, nodata, missing):
    values = np.ones((2, 3, 1, 2), dtype)
    values[1, 2, 0, 0] = missing
    valid = Pixels(values, (1,) * 3, (0,) * 3, nodata).valid()
    assert valid.tolist() == [[[True, True]], [[False, True]]]


@pytest.mark.parametrize("nodata", [-9999, np.nan, 0.5, None])
def test_nodata_that_the_type_cannot_hold_hides_nothing(nodata):
    assert (
        Pixels(np.arange(256, dtype="u1").reshape(1, 1, 16, 16), (1,), (0,), nodata).valid().all()
    )


def test_wrong_layout_is_refused():
    with pytest.raises(ModelError, match="period, band, y, x"):
        Pixels(np.ones((3, 4, 4)), (1,) * 3, (0,) * 3, None)
    with pytest.raises(ModelError, match="one scale"):
        Pixels(np.ones((1, 3, 4, 4)), (1,), (0,), None)
