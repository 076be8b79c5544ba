"""`cropcube yield predict`."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from cropcube.errors import InputError, as_input_error
from cropcube.store.inputs import check_folders
from cropcube.tables.read import read_table
from cropcube.tables.write import check_suffix, write_table
from cropcube.wording import some
from cropcube.yields import forecasts
from cropcube.yields.inputs import read_observations
from cropcube.yields.observations import Observations, month_day
from cropcube.yields.options import Paths, Years, check_level, expand_paths, parse_years
from cropcube.yields.results import YieldPrediction, ZoneForecast
from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.folder import YieldSpec, read_model
from cropcube_models.yields.panel import Array, Imagery, Seasons, State
from cropcube_models.yields.study import forecast

_TOLERANCE = 0.1  # of a season's steps, which may be missing at its end


@as_input_error()
def predict(
    model: str | PathLike[str],
    histograms: Paths,
    output: str | PathLike[str] | None = None,
    *,
    years: Years | None = None,
    level: float = 0.9,
    encoding: str = "utf-8",
    overwrite: bool = False,
) -> YieldPrediction:
    """Forecast with a trained model: by default every year after its training, or else the last.

    `output` is a CSV, xlsx or Parquet file. Raises InputError.
    """
    check_level(level)
    path = None if output is None else Path(output)
    if path:
        _check_output(path, expand_paths(histograms), overwrite)
    spec, state = read_model(Path(model))
    seen = _as_trained(read_observations(histograms, encoding, spec.season_start), spec)
    available = seen.seen_years
    later = [year for year in available if year > spec.years[-1]]
    wanted = later or available[-1:] if years is None else parse_years(years)
    if not wanted or (missing := [year for year in wanted if year not in available]):
        raise InputError(
            f"there is no imagery for {some(missing) if wanted else 'any year'}; "
            f"the years with pixels are: {some(available[::-1]) or 'none'}"
        )
    rows, warnings = [], []
    for year in wanted:
        if not is_complete(seen, spec, year):
            steps = seen.reach(year)
            until = steps if seen.ends is None else month_day(int(seen.ends[steps - 1]))
            raise InputError(
                f"{year} has {steps} of the {spec.needed} steps that the model reads; train one "
                f"with --until {until}, or leave the year out with --years"
            )
        rows += forecast_year(seen, spec, state, year, level)
        warnings += empty_zones(seen, year)
    if fitted := [year for year in wanted if year <= spec.years[-1]]:
        warnings.append(f"The model was trained on {some(fitted)}: those are fits, not forecasts")
    if strangers := sorted(set(seen.zones) - set(spec.zones)):
        warnings.append(f"{len(strangers)} zone(s) are new to the model: {some(strangers)}")
    if spec.simulated:
        warnings.append("The model was trained on simulated data")
    if path:
        frame = forecasts.forecast_frame(rows, spec.unit)
        is_parquet = path.suffix.lower() == ".parquet"
        if is_parquet and (outlines := forecasts.outlines_beside(expand_paths(histograms)[0])):
            forecasts.write_with_outlines(path, frame, outlines)
        else:
            write_table(path, frame)
    unit = forecasts.production_unit(seen, spec.unit)
    return YieldPrediction(path, spec.model, spec.unit, unit, level, tuple(warnings), tuple(rows))


def is_complete(seen: Observations, spec: YieldSpec, year: int) -> bool:
    return seen.reach(year) >= (1 - _TOLERANCE) * spec.needed


def empty_zones(seen: Observations, year: int) -> list[str]:
    empty = np.array(seen.zones)[(seen.rows[:, seen.years == year] < 0).all(axis=1)]
    note = f"{len(empty)} zone(s) have no pixels, and so no forecast, in {year}: {some(empty)}"
    return [note] if len(empty) else []


def forecast_year(
    seen: Observations, spec: YieldSpec, state: State, year: int, level: float
) -> list[ZoneForecast]:
    rows = seen.rows[:, np.flatnonzero(seen.years == year)[0]]
    positions = {zone: at for at, zone in enumerate(spec.zones)}
    zones = np.array([positions.get(zone, -1) for zone in seen.zones])
    imagery = replace(seen.imagery, known=np.array(spec.known))
    seasons = Seasons(zones, np.full(len(zones), year), seen.places, rows, imagery)[rows >= 0]
    found = forecast(spec.model, state, seasons, level)
    if np.isnan(found.mean).any():
        raise InputError(
            f"the model has no figure from before {year}; name later years with --years"
        )
    return forecasts.zone_forecasts(seen, year, found, None, spec.unit)


def _as_trained(seen: Observations, spec: YieldSpec) -> Observations:
    """The model's bands in its order, over at least its steps. Raises InputError on a mismatch."""
    shares = seen.imagery.shares
    kinds = [
        f"{n} bins" if n else "regional means"
        for n in (spec.bins, shares is not None and shares.shape[-1])
    ]
    if kinds[0] != kinds[1]:
        raise InputError(f"the model reads {kinds[0]} and was given {kinds[1]}; train one on these")
    if missing := [band for band in spec.bands if band not in seen.bands]:
        raise InputError(
            f"the imagery lacks the model's bands {some(missing)}; add them or retrain"
        )
    order = [seen.bands.index(band) for band in spec.bands]
    if spec.edges and seen.edges is not None and not np.allclose(seen.edges[order], spec.edges):
        raise InputError("the bin edges are not the model's; count with the same edges, or retrain")
    if spec.days and seen.ends is not None:
        shared = min(len(spec.days), seen.steps)
        if np.abs(seen.ends[:shared] - spec.days[:shared]).max() > 1:
            raise InputError(
                "the steps have other dates than the model's; use its season, or retrain"
            )
    elif seen.steps > max(spec.known) and not spec.is_part_season:
        raise InputError(f"the model reads {max(spec.known)} steps, not {seen.steps}; retrain it")
    lacking = max(0, max(spec.known) - seen.steps)
    if seen.bands == tuple(spec.bands) and not lacking:
        return seen

    def arranged(values: Array) -> Array:
        widths = (0, 0), (0, 0), (0, lacking), (0, 0)
        return np.pad(values[:, order], widths, constant_values=np.nan)

    imagery = Imagery(
        arranged(seen.imagery.statistics), None if shares is None else arranged(shares)
    )
    return replace(seen, bands=tuple(spec.bands), imagery=imagery)


def _check_output(path: Path, sources: list[AnyPath], overwrite: bool) -> None:
    check_suffix(path)
    check_folders(path)
    if not path.exists():
        return
    local = [source for source in sources if isinstance(source, Path)]
    if any(path.samefile(source) for source in local):
        raise InputError(f"{path} is an input; name another output")
    with suppress(InputError):
        columns = [name for name in read_table(path).frame.columns if name != "geometry"]
        if columns == list(forecasts.forecast_frame([], None).columns):
            return
    if any(path.parent.samefile(source) for source in local):
        raise InputError(f"{path} is in a folder of inputs; name another output")
    if not overwrite:
        raise InputError(
            f"{path} holds something other than forecasts; add --overwrite to replace it"
        )
