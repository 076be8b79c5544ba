"""The paper's figure: selected bands against the known features, for each preprocessing."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cropcube.figures import drawing
from cropcube.spectra.labelled import Labelled
from cropcube.spectra.outputs import PLOT_MARK
from cropcube.spectra.reading.units import COUNTS
from cropcube_models.spectra.axis import Floats, segments
from cropcube_models.spectra.bands import LANDMARKS, Selection

_MOST_IN_LEGEND = 10  # matplotlib's colours
_STABLE = "#c2410c"


def draw(path: Path, data: Labelled, selections: Mapping[str, Selection]) -> None:
    mark = {"Software" if path.suffix.lower() == ".png" else "Creator": PLOT_MARK}
    with drawing(path, (11, 3 + 1.4 * len(selections)), mark) as figure:
        _panels(figure, data, selections)


def _panels(figure: Figure, data: Labelled, selections: Mapping[str, Selection]) -> None:
    heights = [2.2] + [1.0] * len(selections)
    top, *panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    _means(top, data)
    for axes, (name, selection) in zip(panels, selections.items(), strict=True):
        axes.plot(*_broken(selection.centres, selection.scores), color="0.2", linewidth=0.9)
        axes.axhline(selection.threshold, color=_STABLE, linestyle="--", linewidth=0.8)
        for number, band in enumerate(selection.bands):
            axes.axvspan(band.start, band.end, color=_STABLE, alpha=0.35, linewidth=0)
            height = 1.03 + 0.14 * (number % 3)
            axes.text(band.centre, height, f"{band.centre:.0f}", ha="center", fontsize=7)
        axes.set(ylim=(0, 1.48), yticks=[0, 0.5, 1], ylabel=f"Score, {name}")
    panels[-1].set(xlabel="Wavelength (nm)", xlim=data.wavelengths[[0, -1]])
    for name, (low, high) in LANDMARKS.items():
        if data.wavelengths[0] < (middle := (low + high) / 2) < data.wavelengths[-1]:
            for axes in (top, *panels):
                axes.axvspan(low + 2, high - 2, color="0.92", linewidth=0, zorder=0)
            place = top.get_xaxis_transform()
            top.text(middle, 1.02, name, transform=place, rotation=35, fontsize=8)


def _means(axes: Axes, data: Labelled) -> None:
    lines = [
        axes.plot(*_broken(data.wavelengths, data.values[data.labels == n].mean(axis=0)), lw=1)[0]
        for n in range(len(data.classes))
    ]
    axes.set_ylabel("Mean counts" if data.summary.units == COUNTS else "Mean reflectance")
    if len(lines) <= _MOST_IN_LEGEND:
        axes.legend(lines, data.classes, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))


def _broken(wavelengths: Floats, values: Floats) -> tuple[Floats, Floats]:
    """No line across a gap."""
    starts = [run.start for run in segments(wavelengths)]
    return np.insert(wavelengths, starts, np.nan), np.insert(values, starts, np.nan)
