"""A simulated place, and the ground that its imagery and labels must cover."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import CRS
from shapely.geometry.base import BaseGeometry

from cropcube.space.grid import LONLAT, transformer

PIXEL = 30.0
_MARGIN = 8 * PIXEL

Box = tuple[float, float, float, float]


def reproject(shape: BaseGeometry, source: str, target: str) -> BaseGeometry:
    """Reproject a shape, adding vertices first because straight edges bend."""
    move = transformer(source, target).transform
    dense = shapely.segmentize(shape, shape.length / 32)
    return shapely.transform(dense, lambda xy: np.column_stack(move(xy[:, 0], xy[:, 1])))


def snap(coordinate: float) -> float:
    """The nearest pixel edge of Landsat's and CDL's lattice: 15 modulo 30 metres."""
    return round((coordinate - PIXEL / 2) / PIXEL) * PIXEL + PIXEL / 2


@dataclass(frozen=True)
class Region:
    """A square of farmland. Each region has its own landscape, so regions should not overlap.

    Attributes:
        lon, lat: The centre, in degrees.
        size: The side, in 30 m pixels.
        field_size: The side of a typical field, in metres.
        season_shift: Days by which every crop is later than in the US Corn Belt.
        seed: Chooses another landscape for the same place.
        drought: From 0 to 1: how far crops wilt on patches of light soil.
    """

    name: str
    lon: float
    lat: float
    size: int
    field_size: float = 800
    season_shift: int = 0
    seed: int = 0
    drought: float = 0

    def __post_init__(self) -> None:
        if not (abs(self.lon) < 180 and abs(self.lat) <= 80):
            raise ValueError(f"{self.name}: lon {self.lon}, lat {self.lat} is in no UTM zone")
        if self.size < 1 or self.field_size < PIXEL:
            raise ValueError(f"{self.name}: size and field_size must be at least one 30 m pixel")

    @property
    def zones(self) -> tuple[str, str]:
        """Its own UTM zone and the nearest other. Landsat uses northern zones everywhere."""
        position = (self.lon + 180) / 6
        own = int(position)
        neighbour = (own + (1 if position - own >= 0.5 else -1)) % 60
        return f"EPSG:{32601 + own}", f"EPSG:{32601 + neighbour}"

    @property
    def in_us(self) -> bool:
        return -125 <= self.lon <= -66.5 and 24.5 <= self.lat <= 49.5

    @property
    def label_crs(self) -> str:
        return "EPSG:5070" if self.in_us else self.zones[0]

    @property
    def bbox(self) -> Box:
        """West, south, east and north in degrees. Imagery and labels are complete inside."""
        half_lat = self.size * PIXEL / 2 / 111_200
        half_lon = half_lat / math.cos(math.radians(self.lat))
        return self.lon - half_lon, self.lat - half_lat, self.lon + half_lon, self.lat + half_lat

    def bounds(self, crs: str | int | CRS) -> Box:
        """A square of `size` pixels with edges at 15 modulo 30, fully imaged and labelled.

        Raises:
            ValueError: The CRS is not in metres, or turns the square off the simulated ground.
        """
        target = CRS.from_user_input(crs)
        if target.axis_info[0].unit_name != "metre":
            raise ValueError(f"{crs} is not in metres; for degrees use Region.bbox")
        square = self._square(target.srs)
        if not self.coverage(target.srs).contains(shapely.box(*square)):
            raise ValueError(f"A square in {crs} leaves {self.name}; use {self.label_crs}")
        return square

    def coverage(self, crs: str) -> BaseGeometry:
        """The ground that every pass and the labels cover, in `crs`."""
        home = self.zones[0]
        shapes = [reproject(shapely.box(*self.bbox), LONLAT, home)]
        for grid in (*self.zones, self.label_crs):
            shapes.append(reproject(shapely.box(*self._square(grid)), grid, home))
        if not self.in_us:
            # Continental projections can be turned any way here, so cover the square's circle.
            centre = shapely.Point(transformer(LONLAT, home).transform(self.lon, self.lat))
            shapes.append(centre.buffer(0.74 * self.size * PIXEL))
        hull = shapely.union_all(shapes).convex_hull
        return reproject(hull.buffer(_MARGIN, quad_segs=2), home, crs)

    def _square(self, crs: str) -> Box:
        x, y = transformer(LONLAT, crs).transform(self.lon, self.lat)
        side = self.size * PIXEL
        west, south = snap(x - side / 2), snap(y - side / 2)
        return west, south, west + side, south + side
