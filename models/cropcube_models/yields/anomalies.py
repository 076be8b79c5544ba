"""A season's imagery as a few numbers: how it differs from the zone's usual season."""

from dataclasses import dataclass

import numpy as np

from cropcube_models.yields.panel import Array, Panel, Seasons, State, mean_known, of_zones

_WINDOWS = 12
_PER_BAND = 8
_USUAL = 12
_LIMIT = 5  # standard deviations: cloud and snow must not be extrapolated


def fit_anomalies(panel: Panel) -> State:
    """Each zone's usual season, and the scales and principal axes of departures from it.

    Zones without figures, such as deserts and islands, have no say in the scales and axes.
    """
    seasons = panel.seasons(panel.rows >= 0)
    statistics, grown = seasons.statistics, panel.has_history
    usual = np.full((len(grown), *statistics.shape[1:]), np.nan, np.float32)
    for zone in np.unique(seasons.zone):
        usual[zone] = mean_known(statistics[seasons.zone == zone], 0, np.nan)
    state = {"usual": usual, "centre": mean_known(usual[grown], 0)}
    departures = _smooth((statistics - usual[seasons.zone])[grown[seasons.zone]])
    normal = _smooth(usual[grown] - state["centre"])
    state["scale"], state["usual_scale"] = _scale(departures), _scale(normal)
    for index, block in enumerate(_blocks(_standard(departures, state["scale"]))):
        state[f"axes{index}"] = _axes(block, _PER_BAND)
    state["usual_axes"] = _axes((normal / state["usual_scale"]).reshape(len(normal), -1), _USUAL)
    return state


@dataclass(frozen=True)
class Description:
    """Seasons as (season, column) arrays."""

    windows: Array  # the anomaly of every band, statistic and window, in standard deviations
    groups: list[Array]  # its principal components: by band, for the mean and for the shape
    usual: Array  # principal components of the zone's usual season


def describe(state: State, seasons: Seasons) -> Description:
    """In a zone that was never seen, this season stands for the usual one."""
    statistics = seasons.statistics
    usual = of_zones(state["usual"], seasons.zone)
    usual = np.where(np.isnan(usual), statistics, usual)
    windows = _standard(_smooth(statistics - usual), state["scale"])
    normal = _standard(_smooth(usual - state["centre"]), state["usual_scale"])
    return Description(
        windows.reshape(len(seasons), -1),
        [block @ state[f"axes{index}"] for index, block in enumerate(_blocks(windows))],
        normal.reshape(len(seasons), -1) @ state["usual_axes"],
    )


def _smooth(departures: Array) -> Array:
    """(row, band, statistic, window) means in overlapping windows. Long gaps fade to zero."""
    steps = departures.shape[2]
    centres = np.linspace(0, steps - 1, min(steps, _WINDOWS))
    width = 0.6 * steps / len(centres)
    window = np.exp(-0.5 * ((np.arange(steps)[:, None] - centres) / width) ** 2)
    window = (window / window.sum(axis=0)).astype(np.float32)
    series = departures.swapaxes(2, 3).reshape(-1, steps)
    known = np.isfinite(series)
    means = (np.where(known, series, 0) @ window) / np.maximum(known @ window, 0.25)
    return np.reshape(means, (*departures.shape[:2], departures.shape[3], -1))


def _scale(values: Array) -> Array:
    scale = np.sqrt((values**2).mean(axis=(0, 3)))[..., None]
    return np.where(scale > 1e-6, scale, np.inf)


def _standard(values: Array, scale: Array) -> Array:
    standard: Array = np.clip(values / scale, -_LIMIT, _LIMIT)
    return standard


def _blocks(values: Array) -> list[Array]:
    bands = list(values.swapaxes(0, 1))
    shapes = [band[:, 1:].reshape(len(band), -1) for band in bands if band.shape[1] > 1]
    return [band[:, 0] for band in bands] + shapes


def _axes(values: Array, count: int) -> Array:
    """The leading principal axes, scaled so that a row's squares sum to 1 on average."""
    _, axes = np.linalg.eigh((values.T @ values).astype(float))
    axes = axes[:, ::-1][:, :count]
    return np.asarray(axes / max(float(np.sqrt(((values @ axes) ** 2).sum(axis=1).mean())), 1e-3))
