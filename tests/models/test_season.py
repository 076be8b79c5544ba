"""Dating seasons, moving imagery in time, and noticing unfamiliar imagery."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cropcube_models.domain import Domain, season_of
from cropcube_models.features import resample
from cropcube_models.inference.alignment import aligned
from cropcube_models.inputs import Inputs
from cropcube_models.pixels import Pixels
from cropcube_models.season import Season

MONTHS = tuple((f"{month:02d}-01", f"{month:02d}-30") for month in range(4, 11))
INPUTS = Inputs(("red", "nir"), MONTHS, None, True)


def crops(green_up, dry_down, count=2000, cloud=0.0, seed=0):
    """Fields that change within 20 days after the given ones, so a tenth do so 2 days after."""
    rng = np.random.default_rng(seed)
    age = INPUTS.days - rng.uniform(0, 20, (count, 1))
    cover = np.clip(np.minimum(age - green_up, dry_down - age) / 60 + 0.5, 0, 1)
    greenness = 0.15 + 0.75 * cover
    series = np.stack([0.25 * (1 - greenness), 0.25 * (1 + greenness)], axis=-1)
    series += rng.normal(0, 0.002, series.shape)
    series[rng.random(series.shape[:2]) < cloud] = np.nan
    return series


@given(st.integers(145, 175), st.integers(240, 255), st.sampled_from([0.0, 0.15]))
def test_a_season_is_dated_within_days(green_up, dry_down, cloud):
    found = season_of(crops(green_up, dry_down, cloud=cloud), INPUTS)
    assert found.green_up == pytest.approx(green_up + 2, abs=6)
    assert found.dry_down == pytest.approx(dry_down + 2, abs=6)


def test_forest_water_and_a_few_fields_make_no_season():
    forest = np.tile([0.03, 0.4], (3000, 7, 1))
    water = np.tile([0.03, 0.01], (3000, 7, 1))
    assert season_of(np.concatenate([forest, water, crops(150, 250, 50)]), INPUTS) is None
    mixed = season_of(np.concatenate([forest, water, crops(150, 250)]), INPUTS)
    assert mixed == season_of(crops(150, 250), INPUTS)


def test_a_southern_season_counts_on_past_new_year():
    months = tuple((f"{month:02d}-01", f"{month:02d}-28") for month in (11, 12, 1, 2))
    assert np.diff(Inputs(("red",), months, None, True).days).tolist() == [30, 31, 31]


def test_days_are_shifted_or_stretched_by_hand():
    ours, theirs, days = Season(150, 250), Season(170, 260), np.array([150.0, 200, 250])
    assert ours.days_in(theirs, days, stretch=False).tolist() == [170, 220, 270]
    assert ours.days_in(theirs, days, stretch=True).tolist() == [170, 215, 260]


@given(st.lists(st.floats(-2, 8), min_size=7, max_size=7))
def test_resampling_a_clear_series_equals_numpy_interp(positions):
    values = np.random.default_rng(0).random(7)
    planes = torch.tensor(np.stack([values, np.ones(7)], 1), dtype=torch.float32)
    found = resample(planes[None, ..., None, None], torch.tensor([positions]))[0, :, 0, 0, 0]
    np.testing.assert_allclose(found, np.interp(positions, range(7), values), atol=1e-5)


def test_a_cloudy_period_is_never_read_as_a_value():
    values = np.arange(1000, 8000, 1000, np.int16).reshape(7, 1, 1, 1)
    values[3] = -9999
    moved = aligned(Pixels(values, (1,), (0,), -9999), (0, 0), lambda *_: np.arange(7) + 0.25)
    assert moved.values.ravel().tolist() == [1100, 2100, 3000, -9999, 5100, 6100, 7000]


def test_alignment_does_not_depend_on_the_window():
    values = np.random.default_rng(0).integers(1, 9000, (7, 2, 150, 200), np.uint16)
    pixels, part = Pixels(values, (1, 1), (0, 0), 0), np.s_[37:140, 70:199]

    def positions(row, column):
        return np.arange(7) + row / 300 - column / 500

    whole = aligned(pixels, (0, 0), positions).crop(part)
    assert np.array_equal(aligned(pixels.crop(part), (37, 70), positions).values, whole.values)


def test_departures_name_season_range_and_cloud():
    domain = Domain.of(crops(150, 250), INPUTS)
    assert domain.departures(crops(150, 250, cloud=0.2, seed=1), INPUTS) == []
    assert "days later" in domain.departures(crops(180, 255), INPUTS)[0]
    assert (
        "outside what the model was trained on"
        in domain.departures(crops(150, 250) * 1.4, INPUTS)[0]
    )
    cloudy = crops(150, 250)
    cloudy[:600, 2:6] = np.nan
    assert "too little to map about 30%" in domain.departures(cloudy, INPUTS)[0]
