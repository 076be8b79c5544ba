"""The shifted coordinates of Chinese web maps: GCJ-02 (Amap, Tencent) and BD-09 (Baidu).

Points are (n, 2) arrays of longitude and latitude. The shifts are the publicly known ones.
"""

from collections.abc import Callable

import numpy as np
import shapely
from numpy.typing import NDArray

Points = NDArray[np.float64]

_RADIUS, _ECCENTRICITY_SQUARED = 6378245.0, 0.006693421622965943  # Krasovsky's ellipsoid
# A loose ring around where those maps are used. It errs outwards, and marks no border.
_CHINA = shapely.from_wkt(
    "POLYGON((73 39.8, 74.5 36.5, 77.5 35, 78 31.3, 81 29.7, 86 27.5, 89 27, 92 26.6, 97 27.8,"
    "97.2 23.6, 99 21.8, 101.6 20.8, 103 22.2, 106 22.2, 107.8 21, 108.3 18, 111 17.8, 118 22.8,"
    "121.5 27, 123.3 30, 123.3 37.5, 124.8 39.6, 128.5 41.2, 131.6 42.6, 133.5 44.8, 135.4 48.6,"
    "131.3 49.2, 128.2 50.1, 126.5 53.3, 123 53.9, 120 53.3, 118.8 50.5, 116.3 50.2, 115 47.7,"
    "111.2 45.4, 110 43.2, 105 42.2, 96.6 43.2, 95.4 44.8, 91.4 45.6, 91 47.6, 87.3 49.6,"
    "82.7 47.5, 79.5 45.1, 79.8 42.4, 74.5 40.9, 73 39.8))"
)


def in_china(points: Points) -> NDArray[np.bool_]:
    return np.asarray(shapely.contains_xy(_CHINA, points[:, 0], points[:, 1]))


def from_gcj02(points: Points) -> Points:
    """To WGS 84, within a millimetre of the shift's inverse. Points abroad are not shifted."""
    return np.where(in_china(points)[:, None], _invert(_gcj02, points), points)


def from_bd09(points: Points) -> Points:
    return np.where(in_china(points)[:, None], _invert(lambda p: _bd09(_gcj02(p)), points), points)


def _invert(shift: Callable[[Points], Points], shifted: Points) -> Points:
    # The shift changes by under 3 m in 100 m, so each round leaves a thirtieth of the error.
    points = shifted
    for _ in range(6):
        points = points + shifted - shift(points)
    return points


def _gcj02(points: Points) -> Points:
    x, y = (points - (105, 35)).T

    def waves(along: Points, *terms: tuple[float, float]) -> Points:
        sizes, rates = np.array(terms).T
        return np.asarray(2 / 3 * np.sin(np.pi * along[:, None] * rates) @ sizes)

    shared = 0.1 * x * y + waves(x, (20, 6), (20, 2))
    east = 300 + x + 2 * y + 0.1 * x**2 + 0.1 * np.sqrt(np.abs(x)) + shared
    east += waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    north = -100 + 2 * x + 3 * y + 0.2 * y**2 + 0.2 * np.sqrt(np.abs(x)) + shared
    north += waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    latitude = np.radians(points[:, 1])
    w = np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    parallel, meridian = (
        _RADIUS * np.cos(latitude) / w,
        _RADIUS * (1 - _ECCENTRICITY_SQUARED) / w**3,
    )
    return np.asarray(points + np.degrees(np.column_stack([east / parallel, north / meridian])))


def _bd09(points: Points) -> Points:
    x, y = points.T
    radius = np.hypot(x, y) + 2e-5 * np.sin(np.radians(3000 * y))
    angle = np.arctan2(y, x) + 3e-6 * np.cos(np.radians(3000 * x))
    return np.column_stack([radius * np.cos(angle) + 0.0065, radius * np.sin(angle) + 0.006])
