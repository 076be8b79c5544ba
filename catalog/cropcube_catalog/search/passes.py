"""From matching items to observations: one version of each scene, grouped by pass."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from datetime import timedelta

from shapely.geometry import shape

from cropcube_catalog.scenes import Scene

# A satellite needs about 100 minutes to come round, and days to fly the same track again.
_GAP_WITHOUT_TRACK = timedelta(minutes=20)
_GAP_ON_TRACK = timedelta(hours=12)


@dataclass(frozen=True, slots=True)
class Match:
    """A scene whose overpass is still open."""

    scene: Scene
    acquisition: Hashable
    version: tuple[str, ...]
    track: str | None
    is_period: bool
    problem: str | None
    """Why it cannot be read, which matters only if no newer version replaces it."""


def newest(matches: Iterable[Match]) -> list[Match]:
    """The latest version of each item and of each acquisition.

    Items of one acquisition that mostly cover different ground are its parts, and all stay.
    """
    by_id: dict[Hashable, Match] = {}
    kept: dict[Hashable, list[Match]] = {}
    for match in sorted(matches, key=lambda match: match.version, reverse=True):
        if by_id.setdefault((match.scene.id, match.scene.day), match) is match:
            parts = kept.setdefault(match.acquisition, [])
            if not any(_replaces(part.scene, match.scene) for part in parts):
                parts.append(match)
    return [match for parts in kept.values() for match in parts]


def _replaces(newer: Scene, older: Scene) -> bool:
    ground = shape(older.footprint)
    return bool(ground.intersection(shape(newer.footprint)).area >= ground.area / 2)


def in_passes(matches: Iterable[Match]) -> list[Scene]:
    """Scenes with their overpass, ordered by day, overpass, rank and id.

    A pass takes the day of its first scene, so it stays whole across the date line too.
    """
    scenes: list[Scene] = []
    last: dict[tuple[str, str | None], Scene] = {}
    passes = Counter[str]()
    for match in sorted(matches, key=lambda match: (match.scene.time, match.scene.id)):
        scene, orbit = match.scene, (match.scene.platform, match.track)
        key = "/".join(filter(None, (*orbit, scene.day.isoformat())))
        before, gap = last.get(orbit), _GAP_ON_TRACK if match.track else _GAP_WITHOUT_TRACK
        if match.is_period:
            scene = replace(scene, overpass=key)
        elif before and scene.time - before.time < gap:
            scene = replace(scene, overpass=before.overpass, day=before.day)
        else:
            passes[key] += 1
            scene = replace(scene, overpass=key if passes[key] == 1 else f"{key}/{passes[key]}")
        last[orbit] = scene
        scenes.append(scene)
    return sorted(scenes, key=lambda scene: (scene.day, scene.overpass, scene.rank, scene.id))
