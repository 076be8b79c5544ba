"""The commands that query a catalog of results."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

import cropcube
from cropcube.cli.options import Json, emit

app = Typer()

Catalog = Annotated[str, Argument(help="A catalog.json or its folder; also s3:// gs:// az://.")]
Bbox = Annotated[str | None, Option(metavar="W,S,E,N", help="A box in degrees.")]
Datetime = Annotated[str | None, Option(help="Such as 2021, 2021-07-15, 2019/2021 or 2020/..")]
Collection = Annotated[list[str] | None, Option(help="Such as maps; may be repeated.")]
Filter = Annotated[str | None, Option(metavar="CQL2", help='Such as "cropcube:kappa > 0.8".')]

_ROWS_SHOWN = 50


@app.command()
def search(
    catalog: Catalog,
    bbox: Bbox = None,
    intersects: Annotated[Path | None, Option(help="A file of polygons.")] = None,
    datetime: Datetime = None,
    collection: Collection = None,
    ids: Annotated[list[str] | None, Option("--id", help="May be repeated.")] = None,
    filter: Filter = None,
    sort: Annotated[str | None, Option(help="Properties; -NAME descends. Default: newest.")] = None,
    limit: Annotated[int | None, Option(help="Default: 50 in a table, and all in JSON.")] = None,
    as_json: Json = False,
) -> None:
    """Find results by place, time, collection and property."""
    result = cropcube.search(
        catalog,
        bbox=bbox,
        intersects=intersects,
        datetime=datetime,
        collection=",".join(collection or ()),
        ids=ids,
        filter=filter,
        sort=sort,
        limit=_ROWS_SHOWN if limit is None and not as_json else limit,
    )
    if as_json:
        import orjson

        sys.stdout.buffer.write(orjson.dumps(result.to_json(), option=orjson.OPT_APPEND_NEWLINE))
    else:
        emit(result, False, "catalog")


@app.command()
def history(
    catalog: Catalog,
    point: Annotated[str, Option(metavar="LON,LAT", help="In degrees of WGS 84.")],
    datetime: Datetime = None,
    collection: Collection = None,
    filter: Filter = None,
    as_json: Json = False,
) -> None:
    """Show what grew at a point, year by year."""
    names = ",".join(collection or ())
    result = cropcube.history(catalog, point, datetime=datetime, collection=names, filter=filter)
    emit(result, as_json, "catalog")


@app.command()
def hectares(
    catalog: Catalog,
    polygon: Annotated[Path | None, Option(help="A file of polygons.")] = None,
    bbox: Bbox = None,
    zone_field: Annotated[str | None, Option(help="Count for each value of this field.")] = None,
    datetime: Datetime = None,
    collection: Collection = None,
    filter: Filter = None,
    as_json: Json = False,
) -> None:
    """Count each class inside a polygon, in every map that covers it."""
    result = cropcube.hectares(
        catalog,
        polygon,
        bbox=bbox,
        zone_field=zone_field,
        datetime=datetime,
        collection=",".join(collection or ()),
        filter=filter,
    )
    emit(result, as_json, "catalog")


@app.command()
def serve(
    catalog: Catalog,
    port: Annotated[int, Option(help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    origins: Annotated[
        list[str] | None, Option("--allow-origin", help="A web page that may read the API.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Serve a catalog as a read-only STAC API, with a map viewer at /map."""
    with cropcube.serve(catalog, port=port, host=host, origins=origins or ()) as server:
        text = f"STAC API at {server.url} and map at {server.url}map; Ctrl-C stops it"
        print(json.dumps({"url": server.url}) if as_json else text, flush=True)
        server.wait()


@app.command()
def index(catalog: Catalog, as_json: Json = False) -> None:
    """Make a catalog's stac-geoparquet index again from its items."""
    emit(cropcube.index(catalog), as_json, "catalog")


@app.command()
def export(
    catalog: Catalog,
    folder: Annotated[Path, Argument(help="For collections.ndjson and items.ndjson.")],
    base: Annotated[str | None, Option(help="The URL of the catalog's folder for readers.")] = None,
    as_json: Json = False,
) -> None:
    """Write a catalog as files that pypgstac loads into PostgreSQL."""
    emit(cropcube.export(catalog, folder, base=base), as_json, "catalog")
