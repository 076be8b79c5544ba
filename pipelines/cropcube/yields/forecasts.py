"""Forecasts as rows: one for each zone and year, with production where the area is known."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cropcube.store.geoparquet import read_outlines, write_geoparquet
from cropcube.yields.observations import Observations
from cropcube.yields.results import ZoneForecast
from cropcube.yields.units import production_of
from cropcube_catalog.paths import AnyPath, fetched
from cropcube_models.yields.panel import Array
from cropcube_models.yields.study import Forecast

COLUMNS = [field.name for field in fields(ZoneForecast)]


def zone_forecasts(
    seen: Observations, year: int, forecast: Forecast, observed: Array | None, unit: str | None
) -> list[ZoneForecast]:
    """`forecast` covers the zones with imagery in the year; `observed` covers all zones."""
    column = int(np.flatnonzero(seen.years == year)[0])
    factor = (production_of(unit) or ("", np.nan))[1]
    rows = []
    for n, zone in enumerate(np.flatnonzero(seen.rows[:, column] >= 0)):
        area = np.nan if seen.hectares is None else seen.hectares[zone, column]
        figure, mean = np.nan if observed is None else observed[zone], float(forecast.mean[n])
        numbers = forecast.lower[n], forecast.upper[n], figure, area, mean * area * factor
        name = seen.names[zone] if seen.names else None
        known = (float(number) if np.isfinite(number) else None for number in numbers)
        rows.append(ZoneForecast(seen.zones[zone], name, year, mean, *known))
    return rows


def production_unit(seen: Observations, unit: str | None) -> str | None:
    found = production_of(unit)
    return found[0] if found and seen.hectares is not None else None


def forecast_frame(forecasts: Sequence[ZoneForecast], unit: str | None) -> pd.DataFrame:
    frame = pd.DataFrame([asdict(each) for each in forecasts], columns=COLUMNS)
    frame = frame.assign(unit=unit, production_unit=(production_of(unit) or [None])[0])
    texts = dict.fromkeys(("zone", "name", "unit", "production_unit"), "string")
    return frame.astype(dict.fromkeys(COLUMNS[3:], "float64") | texts)


def outlines_beside(source: AnyPath) -> dict[str, bytes]:
    path = source.with_name("zones.parquet") if source.suffix == ".zarr" else None
    return read_outlines(fetched(path)) if path and path.is_file() else {}


def write_with_outlines(path: Path, frame: pd.DataFrame, outlines: dict[str, bytes]) -> None:
    shapes = pa.array([outlines.get(zone) for zone in frame["zone"]], pa.binary())
    table = pa.Table.from_pandas(frame, preserve_index=False).append_column("geometry", shapes)
    write_geoparquet(path, table)
