"""The viewer's page, and the tiles, zones and histories that it asks for."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import orjson
from fastapi import FastAPI
from fastapi import Path as InPath
from fastapi import Query as Parameter
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from cropcube.errors import InputError
from cropcube.querying.maps import maps_among
from cropcube.querying.opening import format_of, read_parquet
from cropcube.results import Json
from cropcube.viewer.layers import MOST_ITEMS, layers_of, runs_of, yield_zones, zone_outlines
from cropcube.viewer.tiles import check_tiff, tile
from cropcube_catalog.errors import AssetError
from cropcube_catalog.index.query import Query
from cropcube_catalog.index.table import Hit, Index
from cropcube_catalog.server.assets import href_of
from cropcube_catalog.server.documents import Site, find_item
from cropcube_catalog.server.live import Live

_STATIC = Path(__file__).with_name("static")
_POLICY = "default-src 'self'; img-src 'self' data:"
_DEEPEST_ZOOM = 24


def add_viewer(app: FastAPI, live: Live) -> None:
    root = live.root

    def hit_at(collection: str, id: str) -> Hit:
        return live.read(lambda index: find_item(index, collection, id))

    @app.get("/map", include_in_schema=False)
    def page() -> Response:
        return FileResponse(_STATIC / "map.html", headers={"Content-Security-Policy": _POLICY})

    @app.get("/map/runs", tags=["Viewer"])
    def runs() -> Response:
        return _json(list(runs_of(live.index())))

    @app.get("/map/layers", tags=["Viewer"])
    def layers(request: Request, run: str) -> Response:
        def read(index: Index) -> Json:
            if (rows := runs_of(index).get(run)) is None:
                raise HTTPException(404, f"there is no run {run}")
            site, hits = Site(str(request.base_url), index), index.hits(rows[:MOST_ITEMS])
            found = [layer for hit in hits for layer in layers_of(hit, site)]
            return {"layers": found, "left_out": len(rows[MOST_ITEMS:])}

        return _json(live.read(read))

    @app.get("/map/history", tags=["Viewer"])
    def history(
        lon: Annotated[float, Parameter(ge=-180, le=180)],
        lat: Annotated[float, Parameter(ge=-90, le=90)],
    ) -> Response:
        query = Query.of(bbox=(lon, lat, lon, lat))
        hits = live.read(lambda index: list(index.hits(query.rows(index)[:MOST_ITEMS])))
        maps = maps_among(map(served_rasters, hits), root.href)
        return _json([asdict(each.at(lon, lat)) for each in maps])

    def served_rasters(hit: Hit) -> Json:
        assets = {}
        for key, asset in (hit.item.get("assets") or {}).items():
            with suppress(HTTPException, InputError, AssetError):
                if format_of(asset) == "tif":
                    check_tiff(href := href_of(root, hit.item, hit.source, key), root.access)
                    assets[key] = {**asset, "href": href}
        return {**hit.item, "assets": assets}

    @app.get("/collections/{collection}/items/{id}/tiles/{key}/{z}/{x}/{y}.png", tags=["Tiles"])
    def tiles(
        collection: str,
        id: str,
        key: str,
        z: Annotated[int, InPath(ge=0, le=_DEEPEST_ZOOM)],
        x: int,
        y: int,
    ) -> Response:
        if not (0 <= x < 2**z and 0 <= y < 2**z):
            raise HTTPException(404, f"at zoom {z}, x and y are from 0 to {2**z - 1}")
        hit, key = hit_at(collection, id), unquote(key)
        href, store = href_of(root, hit.item, hit.source, key), None
        if "cropcube:variables" in hit.item["assets"][key]:
            store = href_of(root, hit.item, hit.source, "data")
        image = tile(hit.item, key, href, store, root.access, x, y, z)
        return Response(image, media_type="image/png")

    @app.get("/collections/{collection}/items/{id}/zones/{year}", tags=["Viewer"])
    def zones(collection: str, id: str, year: int) -> Response:
        hit = hit_at(collection, id)
        if collection != "yields" or year not in hit.item["properties"].get("cropcube:years", ()):
            raise HTTPException(404, f"{id} has no forecasts for {year}")
        frame = read_parquet(root.access.read(href_of(root, hit.item, hit.source, "zones")))
        return _json(yield_zones(frame, year, hit.item["properties"].get("cropcube:unit") or ""))

    @app.get("/collections/maps/items/{id}/outlines", tags=["Viewer"])
    def outlines(id: str) -> Response:
        hit = hit_at("maps", id)
        record = root.access.read_json(href_of(root, hit.item, hit.source, "zones"))
        return _json(zone_outlines(record))

    def unreadable(_: Request, error: Exception) -> Response:
        reason = str(error).replace(root.folder, "")
        return JSONResponse({"code": "UnprocessableEntity", "description": reason}, 422)

    for kind in (InputError, AssetError):
        app.add_exception_handler(kind, unreadable)
    app.mount("/map/leaflet", StaticFiles(directory=leaflet.BASE_DIR))
    app.mount("/map/static", StaticFiles(directory=_STATIC))


def _json(value: Any) -> Response:
    return Response(orjson.dumps(value, default=lambda _: None), media_type="application/json")
