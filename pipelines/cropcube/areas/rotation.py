"""The ground that went from each class of one map to each class of the next."""

from collections.abc import Mapping
from itertools import pairwise

from cropcube.areas import figures
from cropcube.areas.class_map import ClassMap
from cropcube.areas.tally import Layer, tally
from cropcube.engines.results import StartPool
from cropcube.errors import InputError
from cropcube.results import Json
from cropcube.results.maps import NO_DATA, RotationResult
from cropcube.space.area import Area
from cropcube.tables.units import per_hectare
from cropcube_models.classes import custom_scheme

_NOTE = "these are pixel counts: an error in either map looks like a change"


def rotation_of(
    maps: Mapping[str, ClassMap], areas: Mapping[str, Area], unit: str, start_pool: StartPool
) -> RotationResult:
    """Each map, by title, with the next, counted on the earlier one's grid and area."""
    changes: list[Json] = []
    for (before, first), (after, second) in pairwise(maps.items()):
        counts = tally(first, areas[before], start_pool, _onto(first, second))
        pixels = figures.by_zone(counts, counts.pixels)
        for zone, hectares in figures.by_zone(counts, counts.hectares).items():
            changes += [
                {"zone": zone, "from_map": before, "to_map": after, "from": was, "to": now}
                | {"pixels": int(pixels[zone][i, j])}
                | {"counted": float(hectares[i, j] * per_hectare(unit))}
                | {"share": float(hectares[i, j] / hectares[i].sum())}
                for i, was in (*enumerate(first.names, 1), (0, NO_DATA))
                for j, now in (*enumerate(second.names, 1), (0, NO_DATA))
                if hectares[i].any()
            ]
    return RotationResult(" to ".join(maps), unit, changes, [_NOTE], [])


def _onto(first: ClassMap, second: ClassMap) -> Layer:
    if (first.crs, first.grid.affine) == (second.crs, second.grid.affine):
        return Layer(lambda _: second.read, len(second.names) + 1)
    from cropcube.reading.labels import Labels

    numbered = custom_scheme({name: [n] for n, name in enumerate(second.names, 1)})
    scheme = second.tags.classes if second.is_coded else numbered
    labels = Labels.from_files([str(second.path)], first.grid, scheme)
    if not labels.files:
        raise InputError(f"{second.path} does not overlap {first.path}; give maps of one place")
    return Layer(lambda _: labels.read, len(second.names) + 1)
