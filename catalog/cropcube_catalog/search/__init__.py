"""Finding a product's scenes in a STAC API, a static catalog or a folder of files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cropcube_catalog.errors import CatalogError
from cropcube_catalog.footprints import geojson
from cropcube_catalog.hrefs import unsigned
from cropcube_catalog.scenes import Asset, Scene
from cropcube_catalog.search.assets import Layout, asset_keys, assets_of, layout_of
from cropcube_catalog.search.explain import explain_empty
from cropcube_catalog.search.passes import Match, in_passes, newest
from cropcube_catalog.search.query import Query
from cropcube_catalog.search.selection import MALFORMED, Candidate, area_of, malformed, sift
from cropcube_catalog.search.sources import is_local, open_source

__all__ = ["MOST_SCENES", "Findings", "Query", "explain_empty", "findings", "is_local", "search"]

MOST_SCENES = 200_000
"""A year of Landsat over the conterminous US is about a tenth of this."""


@dataclass(frozen=True)
class Findings:
    scenes: list[Scene]
    excluded: list[str]
    """The ids in the query's ``exclude`` that removed an item."""
    incomplete: list[str]
    """Items of no collection with a few of the product's assets: its scenes, or another's."""


def search(query: Query) -> list[Scene]:
    """The newest version of every matching scene, ordered by day, overpass, rank and id.

    Raises CatalogError if the catalog cannot be read, a matching item cannot be used, or more
    than MOST_SCENES match.
    """
    return findings(query).scenes


def findings(query: Query) -> Findings:
    """The result of `search`, and what it left out."""
    left_out: dict[str | None, set[str]] = defaultdict(set)
    matches = newest(_matches(query, left_out))
    if problems := sorted(match.problem for match in matches if match.problem):
        others = f" ({len(problems) - 1} more cannot be used either)" if problems[1:] else ""
        raise CatalogError(f"{problems[0].removesuffix('.')}{others}.")
    return Findings(in_passes(matches), sorted(left_out["exclude"]), sorted(left_out["assets"]))


def _matches(query: Query, left_out: dict[str | None, set[str]]) -> Iterator[Match]:
    area, source, count = area_of(query), open_source(query), 0
    for found, candidate, failed in sift(source.items(area), query, area):
        if failed in ("exclude", "assets"):
            left_out[failed].add(str(found.item["id"]))
        elif candidate and not failed:
            count += 1
            if count > MOST_SCENES:
                raise CatalogError(
                    f"More than {MOST_SCENES:,} scenes match; split the job into smaller areas "
                    "or shorter seasons."
                )
            try:
                yield _match(candidate, query, source.is_api)
            except MALFORMED as error:
                raise malformed(found, error) from None


def _match(candidate: Candidate, query: Query, from_api: bool) -> Match:
    found, identity = candidate.found, candidate.identity
    item, problem = found.item, None
    assets: dict[str, Asset] = {}
    layout = Layout(None, None, None)
    keys = asset_keys(item, query, identity.platform)
    try:
        assets = assets_of(found, keys, identity, query, from_api)
        layout = layout_of(item, keys)
    except CatalogError as error:
        problem = str(error)
    scene = Scene(
        id=str(item["id"]),
        collection=item.get("collection"),
        platform=identity.platform,
        time=candidate.time,
        day=candidate.day,
        overpass="",
        rank=identity.rank,
        footprint=geojson(candidate.footprint),
        crs=layout.crs,
        transform=layout.transform,
        shape=layout.shape,
        cloud_cover=candidate.cloud_cover,
        assets=assets,
        source=found.source and unsigned(found.source),
    )
    stamp = item["properties"].get("updated") or item["properties"].get("created") or ""
    # The id and an href break ties, so that the order of a server's pages decides nothing.
    hrefs = (asset.href for asset in assets.values())
    version = (identity.version, "" if problem else "usable", str(stamp), scene.id, *hrefs)
    acquisition = identity.acquisition or (
        scene.platform,
        scene.time,
        candidate.footprint.normalize().wkb,
    )
    return Match(scene, acquisition, version, identity.track, candidate.is_period, problem)
