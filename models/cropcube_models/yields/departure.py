"""Yield as each zone's own history plus a departure that imagery explains.

History and imagery are fitted together. Where a series is smooth the fit makes it a random walk
and the forecast starts from last year's figure; where weather drives it, from the zone's trend.
Terms for whole years and for regions in a year keep one odd year from setting the coefficients.
"""

import numpy as np

from cropcube_models.yields.anomalies import Description, describe, fit_anomalies
from cropcube_models.yields.kernels import basis, frame, over_years, radial, within
from cropcube_models.yields.mixed import Mixed, fit_mixed
from cropcube_models.yields.panel import (
    Array,
    Panel,
    Prediction,
    Seasons,
    Settings,
    State,
    of_zones,
)
from cropcube_models.yields.scaling import fit_scale, restored, scaled

YEARS = 25  # older figures say little, and the cost grows with the cube of this
_LANDMARKS = 120
_PLACE_LENGTH = 0.2  # of the region's extent
_PLACE_COLUMNS = 30
_REGIONS = 8  # the broadest of those columns, which may also change from year to year
_DRIFTS = 4


def fit(with_imagery: bool, panel: Panel, settings: Settings) -> State:
    panel = panel.recent(YEARS)
    zones, span = panel.target.shape
    random = np.random.default_rng(settings.seed)
    state = _fit_setting(panel, random)
    state["target_scale"] = fit_scale(panel.target, logarithm=settings.production)
    target = scaled(state["target_scale"], panel.target)
    fitted, seen = panel.has_history, panel.rows >= 0

    zone, time = np.divmod(np.arange(target.size), span)
    setting = [g.reshape(zones, span, -1) for g in _setting(state, time, panel.places[zone])]
    regions = setting[-2][:, 0, :_REGIONS]
    shocks = [
        np.broadcast_to(np.eye(span), (zones, span, span)),
        np.einsum("zr,yt->zytr", regions, np.eye(span)).reshape(zones, span, -1),
    ]
    kernels = over_years(np.arange(span), np.arange(span), span)

    def solve(columns: list[Array]) -> Mixed:
        # A year without imagery keeps the part that imagery would have explained as noise.
        unseen = [~seen[fitted, :, None] * np.eye(span)] if columns else []
        groups = [*setting, *(_on_grid(each, seen) for each in columns), *shocks]
        return fit_mixed(target[fitted], [group[fitted] for group in groups], kernels + unseen)

    columns = []
    if with_imagery:
        seasons = panel.seasons(seen)
        state |= fit_anomalies(panel)
        described = describe(state, seasons)
        # A straight fit finds the bands that matter; they set the distances of the curved one.
        straight = solve([*described.groups, described.usual])
        relevance = straight.group_variances[len(setting) :][: len(described.groups)]
        state["relevance"] = np.sqrt(relevance / relevance.sum())
        state["landmarks"] = random.permutation(_points(state, described)[fitted[seasons.zone]])[
            :_LANDMARKS
        ]
        state["curve_basis"] = basis(radial(state["landmarks"], state["landmarks"], 1))
        columns = _responses(state, described)
    mixed = solve(columns)
    state["coefficients"] = mixed.coefficients[: sum(g.shape[-1] for g in (*setting, *columns))]
    state["variances"] = mixed.kernel_variances[: len(kernels)]
    state["surprise"] = np.array(mixed.noise + mixed.group_variances[-len(shocks) :].sum())
    state["weights"], state["precision"] = np.zeros((zones, span)), np.zeros((zones, span, span))
    state["weights"][fitted], state["precision"][fitted] = mixed.weights, mixed.precision
    return state


def predict(state: State, seasons: Seasons) -> Prediction:
    """The spread is a standard deviation, less the doubt about the coefficients."""
    span, time = len(state["years"]), np.maximum(seasons.year - state["years"][0], 0)
    groups = _setting(state, time, seasons.place)
    if "landmarks" in state:
        groups += _responses(state, describe(state, seasons))
    times = np.arange(max(span, time.max() + 1))
    covariance = np.tensordot(state["variances"], over_years(times, times, span), 1)
    links = covariance[time, :span]
    own = (links * of_zones(state["weights"], seasons.zone, 0)).sum(axis=1)
    known = np.einsum("ny,nyt,nt->n", links, of_zones(state["precision"], seasons.zone, 0), links)
    return restored(
        state["target_scale"],
        np.concatenate(groups, axis=1) @ state["coefficients"] + own,
        np.sqrt(np.maximum(covariance[time, time] - known, 0) + state["surprise"]),
    )


def _fit_setting(panel: Panel, random: np.random.Generator) -> State:
    places = panel.places[panel.has_history]
    state = {"years": panel.years, "frame": frame(places)}
    places = within(places, state["frame"])
    state["places"] = random.permutation(places[np.isfinite(places).all(axis=1)])[:_LANDMARKS]
    near = radial(state["places"], state["places"], _PLACE_LENGTH)
    state["place_basis"] = basis(near, _PLACE_COLUMNS)
    times = np.arange(len(panel.years))
    for index, kernel in enumerate(over_years(times, times, len(times))[:-1]):
        state[f"year_basis{index}"] = basis(kernel)
    return state


def _setting(state: State, time: Array, places: Array) -> list[Array]:
    """Columns for what all zones share over the years, what neighbours share, and its drift."""
    span = len(state["years"])
    kernels = over_years(time, np.arange(span), span)[:-1]
    shared = [kernel @ state[f"year_basis{index}"] for index, kernel in enumerate(kernels)]
    near = radial(within(places, state["frame"]), state["places"], _PLACE_LENGTH)
    place = near @ state["place_basis"]
    drift = place[:, :_REGIONS, None] * shared[2][:, None, :_DRIFTS]
    return [*shared, place, drift.reshape(len(time), -1)]


def _points(state: State, described: Description) -> Array:
    weighted = [w * group for w, group in zip(state["relevance"], described.groups, strict=True)]
    return np.concatenate([*weighted, described.usual], axis=1)


def _responses(state: State, described: Description) -> list[Array]:
    near = radial(_points(state, described), state["landmarks"], 1)
    return [*described.groups, described.usual, near @ state["curve_basis"]]


def _on_grid(columns: Array, seen: Array) -> Array:
    """Rows laid out as (zone, year, column). A year without imagery is the zone's average one."""
    grid = np.zeros((*seen.shape, columns.shape[1]))
    grid[seen] = columns
    average = grid.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)[:, None]
    return np.where(seen[..., None], grid, average[:, None])
