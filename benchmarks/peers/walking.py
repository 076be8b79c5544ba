"""Searching a static catalog by reading all of it with pystac."""

from datetime import datetime

import pystac

from tests.catalogs import meets


def search(catalog: str, bbox: list[float], span: str, least: float) -> list[str]:
    """The ids of the items in that box and time with at least that accuracy."""
    (west, south, east, north), times = bbox, [*map(datetime.fromisoformat, span.split("/"))]
    return [
        item.id
        for item in pystac.read_file(catalog).get_items(recursive=True)
        if item.properties.get("accuracy", 0) >= least
        and item.bbox[0] <= east and item.bbox[2] >= west
        and item.bbox[1] <= north and item.bbox[3] >= south
        and meets(item.to_dict(transform_hrefs=False), bbox, *times)
    ]  # fmt: skip
