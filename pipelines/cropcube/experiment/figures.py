"""The figures of an experiment."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from cropcube.figures import drawing
from cropcube.report.pictures import class_picture
from cropcube.results.experiment import ExperimentResult
from cropcube.steps.mapping import Model
from cropcube.store.models import model_at
from cropcube_catalog.paths import AnyPath
from cropcube_models.inference.activations import last_layer
from cropcube_models.pixels import Pixels
from cropcube_models.spec import ModelSpec

_MOST_CLASSES = 6  # that get a picture of their own
_FALSE_COLOUR = ("swir2", "swir1", "nir")


def accuracy(path: AnyPath, result: ExperimentResult) -> None:
    models, rows = result.matrix()
    values = np.array(list(rows.values()), float)
    with drawing(path, (2.8 + 0.8 * len(models), 1.5 + 0.28 * len(rows))) as figure:
        axes = figure.subplots()
        axes.imshow(values, cmap="YlGn", vmin=0.5, vmax=1.15, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            axes.text(
                column, row, "n/a" if np.isnan(value) else f"{value:.3f}", ha="center", va="center"
            )
        axes.set_xticks(range(len(models)), models, rotation=30, ha="right")
        axes.set_yticks(range(len(rows)), list(rows))


def loss(path: AnyPath, specs: Mapping[str, ModelSpec]) -> None:
    with drawing(path, (6.5, 3.5)) as figure:
        axes = figure.subplots()
        lines = [axes.plot(*np.transpose(s.training["loss"]), lw=1)[0] for s in specs.values()]
        axes.set(xlabel="Step", ylabel="Cross-entropy", ylim=(0, None))
        figure.legend(lines, list(specs), loc="outside right upper")


def bands(
    path: AnyPath,
    samples: Mapping[str, tuple[NDArray[np.float32], NDArray[np.uint8]]],
    spec: ModelSpec,
) -> None:
    """A row for each site. Where there are many periods, the barest and the greenest are shown."""
    inputs, periods = spec.inputs, _telling_periods(spec)
    panels = [(period, band) for period in periods for band in range(len(inputs.bands))]
    pooled = np.concatenate([series for series, _ in samples.values()])
    with drawing(path, (1 + 1.3 * len(panels), 0.9 + 1.1 * len(samples))) as figure:
        grid = figure.subplots(len(samples), len(panels), sharex="col", squeeze=False)
        for column, (period, band) in zip(grid.T, panels, strict=True):
            column[0].set_title(f"{inputs.bands[band]}, period {period + 1}", fontsize=8)
            clear = pooled[np.isfinite(pooled[:, period, band]), period, band]
            edges = np.histogram_bin_edges(
                clear, 40, tuple(np.quantile(clear, [0.002, 0.998])) if len(clear) else None
            )
            for axes, (series, labels) in zip(column, samples.values(), strict=True):
                axes.set_yticks([])
                for number, each in enumerate(spec.classes.classes, 1):
                    counts = np.histogram(series[labels == number, period, band], edges)[0]
                    colour = "0.55" if each.color == "#d9d9d9" else each.color
                    axes.stairs(counts / max(counts.sum(), 1), edges, color=colour)
        for axes, title in zip(grid[:, 0], samples, strict=True):
            axes.set_ylabel(title, fontsize=8)
        figure.legend(grid[0, 0].patches, spec.classes.names, loc="outside lower center", ncols=8)


def activations(path: AnyPath, images: Mapping[str, Pixels], model: Model) -> None:
    spec = model.spec
    names, found = (
        spec.classes.names[:_MOST_CLASSES],
        [last_layer(model_at(model.folder), p) for p in images.values()],
    )
    classes = np.concatenate([each.ravel() for each, _ in found])
    values = np.concatenate([each.reshape(len(each), -1) for _, each in found], axis=1)
    scores = (values - values.mean(axis=1, keepdims=True)) / (
        values.std(axis=1, keepdims=True) + 1e-6
    )
    channels = [int((scores @ (classes == number + 1)).argmax()) for number in range(len(names))]
    titles = [
        "imagery",
        "map",
        *(f"channel {c}: {n}" for c, n in zip(channels, names, strict=True)),
    ]
    with drawing(path, (0.4 + 1.9 * len(titles), 0.3 + 1.9 * len(images))) as figure:
        grid = figure.subplots(len(images), len(titles), squeeze=False)
        for row, (title, pixels), (mapped, layer) in zip(grid, images.items(), found, strict=True):
            row[0].imshow(_false_colour(pixels, spec))
            row[0].set_ylabel(title)
            row[1].imshow(class_picture(mapped, spec.classes), interpolation="nearest")
            for axes, channel in zip(row[2:], channels, strict=True):
                low, high = np.quantile(values[channel], [0.01, 0.99])
                axes.imshow(layer[channel], cmap="magma", vmin=low, vmax=high)
        for axes, title in zip(grid[0], titles, strict=True):
            axes.set_title(title, fontsize=8)
        for axes in grid.flat:
            axes.set(xticks=[], yticks=[])


def _telling_periods(spec: ModelSpec) -> list[int]:
    days, season = spec.inputs.days, spec.domain.season if spec.domain else None
    if season is None:
        return sorted({0, len(days) // 2})
    wanted = season.green_up - 45, (season.green_up + season.dry_down) / 2
    return sorted({int(np.abs(days - day).argmin()) for day in wanted})


def _false_colour(pixels: Pixels, spec: ModelSpec) -> NDArray[np.float32]:
    """The paper's band combination, from the clear period nearest the height of the season."""
    known = spec.inputs.bands
    order = [
        known.index(band) if band in known else n % len(known)
        for n, band in enumerate(_FALSE_COLOUR)
    ]
    series = pixels.series(*np.indices(pixels.shape).reshape(2, -1))[..., order]
    distance = np.abs(np.arange(series.shape[1]) - _telling_periods(spec)[-1])
    nearest = np.where(np.isfinite(series[..., 0]), distance, np.inf).argmin(axis=1)
    colours = np.nan_to_num(series[np.arange(len(series)), nearest]) / (0.3, 0.4, 0.6)
    return np.asarray(colours.clip(0, 1).reshape(*pixels.shape, 3), np.float32)
