"""Imagery and official figures, read and joined into what the models take."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cropcube.errors import InputError
from cropcube.store.inputs import on_disk
from cropcube.wording import some
from cropcube.yields.matching import match
from cropcube.yields.observations import Observations
from cropcube.yields.options import Options, Paths, expand_paths
from cropcube.yields.results import Audit
from cropcube.yields.statistics import read_statistics
from cropcube_catalog.paths import AnyPath
from cropcube_models.yields.panel import Panel, Settings
from cropcube_models.yields.study import Study

_BASELINE_BANDS = re.compile(r"ndvi|evi|lst|temp|lai|fpar|day|night", re.IGNORECASE)


@dataclass(frozen=True)
class Inputs:
    observations: Observations  # the whole season
    panel: Panel
    options: Options
    unit: str | None
    audit: Audit
    warnings: tuple[str, ...]

    def study(self, until: str | int | None) -> Study:
        options, bands = self.options, self.observations.bands
        settings = Settings(
            options.network,
            options.steps,
            options.seed,
            production=options.target == "production",
            baseline_bands=tuple(n for n, band in enumerate(bands) if _BASELINE_BANDS.search(band)),
        )
        return Study(replace(self.panel, imagery=self.observations.cut(until).imagery), settings)


def read_observations(
    source: Paths,
    encoding: str,
    season_start: str | None,
    targets: Mapping[AnyPath, str] | None = None,
) -> Observations:
    """A Zarr store of histograms, or tables of regional means. Raises InputError."""
    paths = expand_paths(source)
    if not any(map(_is_store, paths)):
        from cropcube.yields.series import read_series

        return read_series(paths, encoding, season_start, targets or {})
    if len(paths) > 1 or season_start:
        raise InputError("histograms come in one store, which has its own season; give only that")
    from cropcube.yields.histograms import read_histograms

    with on_disk(paths[0]) as store:
        return read_histograms(store)


def read_inputs(source: Paths, yields: Paths, options: Options) -> Inputs:
    statistics = read_statistics(expand_paths(yields), options)
    seen = read_observations(source, options.encoding, options.season_start, statistics.columns)
    matched = match(statistics, seen.zones, seen.names, options)
    both = np.concatenate([seen.years, matched.years])
    years = np.arange(both.min(), both.max() + 1)
    target = np.full((len(seen.zones), len(years)), np.nan)
    rows = np.full(target.shape, -1)
    target[:, matched.years - years[0]], rows[:, seen.years - years[0]] = matched.values, seen.rows
    panel = Panel(years, target, rows, seen.places, seen.imagery)
    if not panel.labelled_years:
        raise InputError(
            f"no zone has both imagery ({some(seen.seen_years) or 'all empty'}) and a figure "
            f"({matched.years[0]} to {matched.years[-1]}) in one year; extend either"
        )
    zones = np.array(seen.zones)
    audit = Audit(
        matched.unmatched,
        tuple(zones[np.isnan(target).all(axis=1)].tolist()),
        tuple(zones[(rows < 0).all(axis=1)].tolist()),
        matched.implausible,
    )
    warnings = matched.warnings
    for listed, lack in ((audit.without_figures, "figures"), (audit.without_pixels, "pixels")):
        if listed:
            warnings.append(f"{len(listed)} zone(s) have no {lack} in any year: {some(listed)}")
    if seen.hectares is not None and (
        unmapped := zones[(np.isnan(seen.hectares) & (seen.rows >= 0)).any(axis=1)].tolist()
    ):
        warnings.append(
            f"{len(unmapped)} zone(s) lack a crop area, and so a production, in one year or more: "
            f"{some(unmapped)}"
        )
    return Inputs(seen, panel, options, statistics.unit, audit, tuple(warnings))


def _is_store(path: AnyPath) -> bool:
    return path.suffix == ".zarr" or any((path / n).exists() for n in ("zarr.json", ".zgroup"))
