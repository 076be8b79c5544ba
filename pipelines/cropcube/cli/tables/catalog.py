"""What is found in a catalog."""

import shlex

from cropcube.cli.tables import say, show, table
from cropcube.results.catalog import (
    ExportResult,
    HectaresResult,
    HistoryResult,
    Hit,
    IndexResult,
    SearchResult,
)

_FIGURES = {"accuracy": "cropcube:overall_accuracy", "RMSE": "cropcube:rmse"}


@show.register
def _search(result: SearchResult) -> None:
    shown = {
        title: key for title, key in _FIGURES.items() if any(key in h.properties for h in result)
    }
    if result:
        table(
            ["id", "collection", "from", "to", *shown],
            (
                [hit.id, hit.collection or "", _day(hit, "start"), _day(hit, "end")]
                + [hit.properties.get(key) for key in shown.values()]
                for hit in result
            ),
        )
    more = f"; the first {len(result):,} are shown (see --limit, --json)"
    say(f"{result.matched:,} matched{more if len(result) < result.matched else ''}")


def _day(hit: Hit, end: str) -> str:
    return str(hit.properties.get(f"{end}_datetime") or hit.properties.get("datetime") or "")[:10]


@show.register
def _history(result: HistoryResult) -> None:
    if not result.maps:
        say(f"no map covers longitude {result.lon}, latitude {result.lat}")
        return
    table(
        ["year", "class", "confidence, %", "map"],
        ([str(m.year), m.name or "no data", m.confidence, m.id] for m in result.maps),
    )


@show.register
def _hectares(result: HectaresResult) -> None:
    if not result.areas:
        say("no map covers the polygon")
        return
    table(
        ["year", "map", "zone", "class", "pixels", "hectares"],
        (
            [str(a.year), a.id, "(all)" if a.zone is None else a.zone, a.name, a.pixels, a.hectares]
            for a in result.areas
        ),
    )
    say(f"These are {result.note}.")


@show.register
def _index(result: IndexResult) -> None:
    say(f"{result.index} indexes {result.items:,} items")


@show.register
def _export(result: ExportResult) -> None:
    say(f"exported {result.count:,} items; load them with")
    for kind, path in (("collections", result.collections), ("items", result.items)):
        say(f"  pypgstac load {kind} {shlex.quote(str(path))} --method upsert")
