"""The paper's diagnostics, and a map."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import shapely
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path as Outline

from cropcube.figures import drawing
from cropcube.yields.inputs import Inputs
from cropcube.yields.lettering import legible
from cropcube.yields.results import YieldEvaluation
from cropcube.yields.trials import Trials
from cropcube_models.yields.panel import mean_known
from cropcube_models.yields.scores import semivariogram
from cropcube_models.yields.study import NAIVE, NEURAL

_ZONES = 30
_PICTURED = ("red", "swir2", "ndvi", "evi")  # the bands that the paper points to
_PICTURE_ROWS = 300


@dataclass(frozen=True)
class Evidence:
    result: YieldEvaluation
    trials: Trials
    inputs: Inputs
    outlines: dict[str, bytes]

    def axis(self, text: str) -> str:
        unit = legible(self.result.unit)
        return f"{text} ({unit})" if unit else text

    def zone_label(self, zone: int) -> str:
        seen = self.inputs.observations
        return legible(
            (seen.names and seen.names[zone]) or None, seen.zones[zone], f"zone {zone + 1}"
        )


def draw(folder: Path, evidence: Evidence) -> dict[str, str]:
    """Write the figures that there is evidence for, and return their file names by caption."""
    drawn = {}
    for name, paint in FIGURES.items():
        with drawing(folder / name, (7, 4.4)) as figure:
            if caption := paint(figure, evidence):
                caption += " (simulated data)" * evidence.result.simulated
                figure.suptitle(caption)
                drawn[caption] = name
            else:
                figure.clear()
        if not caption:
            (folder / name).unlink()
    return drawn


def _map(figure: Figure, evidence: Evidence) -> str | None:
    seen, result = evidence.inputs.observations, evidence.result
    year = max(each.year for each in result.forecasts)
    predicted = {each.zone: each.predicted for each in result.forecasts if each.year == year}
    values = np.array([predicted.get(zone, np.nan) for zone in seen.zones])
    colours = matplotlib.colormaps["viridis"].with_extremes(bad="0.85")
    scale = Normalize(np.nanmin(values), np.nanmax(values))
    axes = figure.subplots()
    shapes = shapely.from_wkb([evidence.outlines.get(zone) for zone in seen.zones])
    drawable = shapely.area(shapes) > 0
    if drawable.any():
        west, south, east, north = shapely.total_bounds(shapes)
        shapes = shapely.simplify(shapes[drawable], max(east - west, north - south) / 2000)
        marks = PathCollection(
            [_outline(shape) for shape in shapely.orient_polygons(shapes)],
            array=values[drawable], cmap=colours, norm=scale, edgecolor="white", linewidth=0.3,
        )  # fmt: skip
        axes.add_collection(marks)
        axes.autoscale_view()
    elif np.isfinite(seen.places).all(axis=1).any():
        size = float(np.clip(6000 / len(values), 8, 120))
        marks = axes.scatter(
            seen.places[:, 0], seen.places[:, 1], size, values, cmap=colours, norm=scale
        )
    else:
        return None
    axes.set(xlabel="Longitude", ylabel="Latitude")
    axes.set_aspect(1 / max(np.cos(np.radians(np.mean(axes.get_ylim()))), 0.1))
    figure.colorbar(marks, label=evidence.axis(result.target.capitalize()))
    return f"Predicted {result.target} by zone, {year}"


def _outline(shape: shapely.Geometry) -> Outline:
    rings = shapely.get_rings(shapely.get_parts(shape))
    return Outline.make_compound_path(*(Outline(ring.coords, closed=True) for ring in rings))


def _comparison(figure: Figure, evidence: Evidence) -> str:
    result, axes = evidence.result, figure.subplots()
    ranked = sorted(result.models, key=lambda name: -result.models[name].rmse)
    bars = axes.barh(
        [f"{name} ({result.network})" if name in NEURAL else name for name in ranked],
        [result.models[name].rmse for name in ranked],
        color=["C1" if n == result.default else "0.6" if n in NAIVE else "C0" for n in ranked],
    )
    axes.bar_label(bars, fmt="%.3g", padding=2)
    axes.set(xlabel=evidence.axis("RMSE, mean over test years"), xmargin=0.1)
    return "Models compared; naive baselines in grey"


def _agreement(figure: Figure, evidence: Evidence) -> str:
    result, trials = evidence.result, evidence.trials
    names = [name for name in dict.fromkeys((result.default, "cnn-s-gpr")) if name in result.models]
    panels = figure.subplots(1, len(names), squeeze=False, sharex=True, sharey=True)[0]
    for axes, name in zip(panels, names, strict=True):
        for year in result.test_years:
            observed = trials.observed[trials.year == year]
            axes.plot(observed, trials.of_year(name, year).mean, ".", alpha=0.7, label=str(year))
        axes.axline((np.nanmean(trials.observed),) * 2, slope=1, color="0.3", linewidth=0.8)
        r2 = result.models[name].r2
        title = name if r2 is None else f"{name}: R\u00b2 {r2:.2f}"
        axes.set(title=title, xlabel=evidence.axis("Observed"), aspect="equal")
    panels[0].set_ylabel(evidence.axis("Predicted"))
    panels[0].legend(frameon=False)
    return "Observed against predicted"


def _by_zone(figure: Figure, evidence: Evidence) -> str:
    trials, year = evidence.trials, evidence.result.test_years[-1]
    found = trials.of_year(evidence.result.default, year)
    zones, observed = trials.zone[trials.year == year], trials.observed[trials.year == year]
    known = np.flatnonzero(np.isfinite(observed))
    rows = known[np.argsort(-np.abs(found.mean - observed)[known])[:_ZONES]]
    rows = rows[np.argsort(observed[rows])]
    axes, x = figure.subplots(), np.arange(len(rows))
    label = f"{evidence.result.level:.0%} interval"
    axes.vlines(x, found.lower[rows], found.upper[rows], "C0", linewidth=4, alpha=0.3, label=label)
    axes.plot(x, found.mean[rows], "o", label="predicted")
    axes.plot(x, observed[rows], "kx", label="observed")
    axes.set_xticks(x, [evidence.zone_label(zone) for zone in zones[rows]], rotation=90)
    axes.set_ylabel(evidence.axis(evidence.result.target.capitalize()))
    axes.legend(frameon=False)
    return f"Errors by zone, {year}" + f": the {_ZONES} largest" * (len(known) > _ZONES)


def _semivariogram(figure: Figure, evidence: Evidence) -> str | None:
    trials, axes = evidence.trials, figure.subplots()
    places = evidence.inputs.observations.places[trials.zone]
    for name in dict.fromkeys((evidence.result.default, "cnn", "cnn-s-gpr")):
        if name in trials.forecasts:
            errors = trials.forecasts[name].mean - trials.observed
            distances, halves = semivariogram(trials.year, places, errors)
            if len(distances) < 3:
                return None
            axes.plot(distances, halves, "o-", label=name)
    axes.set(xlabel="Distance (km)", ylabel="Half the mean squared difference", ylim=(0, None))
    axes.legend(frameon=False)
    return "Semivariogram of errors"


def _histograms(figure: Figure, evidence: Evidence) -> str | None:
    seen, panel = evidence.inputs.observations, evidence.inputs.panel
    ranked = panel.rows[panel.labelled][np.argsort(-panel.target[panel.labelled])]
    if seen.imagery.shares is None or len(ranked) < 5:
        return None
    bands = sorted(range(len(seen.bands)), key=lambda n: seen.bands[n].lower() not in _PICTURED)[:4]
    grid = figure.subplots(3, len(bands), squeeze=False, sharex=True, sharey="col")
    fifths = np.array_split(ranked, 5)[::2]
    for row, rows, label in zip(grid, fifths, ("High", "Middle", "Low"), strict=True):
        shares = mean_known(
            seen.imagery.shares_of(rows[:: 1 + len(rows) // _PICTURE_ROWS]), 0, np.nan
        )
        for axes, band in zip(row, bands, strict=True):
            low, high = (0, shares.shape[-1]) if seen.edges is None else seen.edges[band][[0, -1]]
            extent = 0.5, seen.steps + 0.5, low, high
            axes.imshow(shares[band].T, "magma", origin="lower", aspect="auto", extent=extent)
        row[0].set_ylabel(label)
    for top, bottom, band in zip(grid[0], grid[-1], bands, strict=True):
        top.set_title(legible(seen.bands[band], f"band {band + 1}"))
        bottom.set_xlabel("Step")
    return f"Mean histograms of the top, middle and bottom fifth by {evidence.result.target}"


def _losses(figure: Figure, evidence: Evidence) -> str | None:
    curves, axes = evidence.trials.curves, figure.subplots()
    if not curves:
        return None
    for index, (name, curve) in enumerate(curves.items()):
        axes.plot(curve[:, 0], curve[:, 1], f"C{index}:")
        axes.plot(curve[:, 0], curve[:, 2], f"C{index}.-", label=name)
    axes.set(xlabel="Step", ylabel="Squared error of the standardised target", ylim=(0, None))
    axes.legend(frameon=False)
    return f"Training (dotted) and validation loss, {evidence.result.network} networks"


def _lead_times(figure: Figure, evidence: Evidence) -> str | None:
    result, axes = evidence.result, figure.subplots()
    if not result.lead_times:
        return None
    steps = [lead.steps for lead in result.lead_times]
    axes.plot(steps, [lead.rmse for lead in result.lead_times], "o-", label=result.default)
    best = min(NAIVE, key=lambda name: result.models[name].rmse)
    axes.axhline(result.models[best].rmse, color="0.5", linestyle="--", label=best)
    axes.set_xticks(steps, [lead.date or f"step {lead.steps}" for lead in result.lead_times])
    axes.set(xlabel="Forecast date", ylabel=evidence.axis("RMSE"), ylim=(0, None))
    axes.legend(frameon=False)
    return "Error by lead time"


FIGURES: dict[str, Callable[[Figure, Evidence], str | None]] = {
    "map.png": _map,
    "models.png": _comparison,
    "observed-predicted.png": _agreement,
    "errors-by-zone.png": _by_zone,
    "lead-times.png": _lead_times,
    "semivariogram.png": _semivariogram,
    "histograms.png": _histograms,
    "losses.png": _losses,
}
