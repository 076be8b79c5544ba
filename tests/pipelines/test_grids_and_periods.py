"""Properties of grids and periods, over seeded random cases."""

from datetime import date, timedelta

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from cropcube.job.periods import parse_season, periods_in
from cropcube.space import grid as grids

CORNERS, SIDES = st.floats(-2e6, 2e6), st.floats(1, 2e5)


@given(CORNERS, CORNERS, SIDES, SIDES, st.sampled_from([0.6, 10, 30, 463.3127]))
def test_a_grid_is_the_smallest_on_its_lattice_that_covers_the_bounds(x, y, wide, high, pixel):
    grid = grids.snapped_grid((x, y, x + wide, y + high), "EPSG:5070", pixel)
    west, south, east, north = grid.boundingbox
    margins = np.array([x - west, y - south, east - x - wide, north - y - high]) / pixel
    assert (margins > -1e-5).all() and (margins < 1).all()
    steps = (np.array([west, north]) - 15) / pixel
    np.testing.assert_allclose(steps, steps.round(), atol=1e-6, rtol=0)


@given(st.floats(-179, 179), st.floats(-55, 70))
def test_the_default_grid_keeps_true_areas_and_places(lon, lat):
    field = shapely.box(lon, lat, lon + 0.01, lat + 0.01)
    crs = grids.default_crs(field)
    grid = grids.snapped_grid(grids.reproject(field, grids.LONLAT, crs).bounds, crs, 30)
    pixels = grids.to_pixels(field, grids.LONLAT, grid)
    true = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(field)[0]
    assert pixels.area * 900 == pytest.approx(true, rel=1e-3)
    assert grids.to_lonlat(pixels, grid).hausdorff_distance(field) < 1e-6


@given(
    st.integers(1990, 2030),
    st.integers(0, 364),
    st.lists(st.integers(1, 50), min_size=1, max_size=7),
)
def test_periods_that_follow_each_other_hold_each_day_once_in_any_year(year, start, lengths):
    edges = [date(2001, 1, 1) + timedelta(int(n)) for n in np.cumsum([start, *lengths])]
    ends = [edge - timedelta(1) for edge in edges[1:]]

    def typed(day):
        return f"{'prev ' * (day.year < ends[-1].year)}{day:%m-%d}"

    season = parse_season([[typed(a), typed(b)] for a, b in zip(edges, ends, strict=False)])
    periods = periods_in(season, year)
    first, last = periods[0].start, periods[-1].end
    assert last.year == year and (last - first).days + 1 - sum(lengths) in (0, 1)
    for offset in range((last - first).days + 1):
        assert sum(first + timedelta(offset) in period for period in periods) == 1
