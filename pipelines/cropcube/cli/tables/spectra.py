"""Spectra."""

from typing import Any

from cropcube.cli.tables import cell, say, show, table
from cropcube.spectra.reading.units import describe
from cropcube.spectra.results import Compared, Converted, Predicted, Selected, Summary, Trained


def _summary(spectra: Summary) -> None:
    extent = f"{spectra.first:g} to {spectra.last:g}"
    extent = f"numbered {extent}" if spectra.is_numbered else f"from {extent} nm"
    units = describe(spectra.units)
    say(f"Read {spectra.spectra:,} spectra of {spectra.bands:,} bands {extent}, as {units}.")
    for note in spectra.notes:
        say(note)


def _accuracy(title: str, accuracy: dict[str, Any]) -> None:
    say(
        f"{title}: overall accuracy {cell(accuracy['overall'])}, kappa {cell(accuracy['kappa'])}, "
        f"on {accuracy['spectra']:,} spectra"
    )
    rows = zip(accuracy["classes"].items(), accuracy["confusion"], strict=True)
    table(
        ["class", "spectra", "user's", "producer's", "F1"],
        ([name, sum(counts), s["users"], s["producers"], s["f1"]] for (name, s), counts in rows),
    )


@show.register
def _trained(result: Trained) -> None:
    _summary(result.input)
    table(
        ["method", "preprocessing", "accuracy", "log loss", "spectra tested"],
        ([c.method, c.preprocessing, c.accuracy, c.loss, c.spectra] for c in result.candidates),
    )
    _accuracy("The best, on the folds that chose it", result.validation)
    chosen = result.chosen
    setting = ", ".join(f"{name} {value:.3g}" for name, value in chosen.setting.items())
    say(f"Model: {result.model} ({chosen.method} on {chosen.preprocessing}; {setting})")


@show.register
def _predicted(result: Predicted) -> None:
    _summary(result.input)
    if result.accuracy:
        _accuracy("Against the input's labels, where the model has their class", result.accuracy)
    else:
        table(["predicted", "spectra"], result.counts.items())
    if result.unusual:
        say(f"{result.unusual:,} spectra are unlike any in training; see the column unusual.")
    say(f"Predictions: {result.output}")


@show.register
def _converted(result: Converted) -> None:
    _summary(result.input)
    say(f"Table: {result.output}")


@show.register
def _compared(result: Compared) -> None:
    _summary(result.input)
    say(f"Accuracy on the held-out 30%, mean of {result.splits} split(s):")
    if result.accuracy:
        rows = ([method, *row.values()] for method, row in result.accuracy.items())
        table(["method", *next(iter(result.accuracy.values()))], rows)
    if result.default is not None:
        say(f"What train chooses: {cell(result.default)} ({', '.join(result.choices)})")


@show.register
def _selected(result: Selected) -> None:
    _summary(result.input)
    for name, threshold in result.thresholds.items():
        bands = [band for band in result.bands if band.preprocessing == name]
        say(
            f"{name}: {len(bands) or 'no'} band(s); stable is above {threshold:.2f}, "
            f"and shuffled labels reached {result.chance[name]:.2f}"
        )
        if bands:
            table(
                ["nm", "centre", "score", "feature", *bands[0].sensors],
                (
                    [f"{b.start:.0f}-{b.end:.0f}", f"{b.centre:.0f}", b.score, b.feature or ""]
                    + [" ".join(names) for names in b.sensors.values()]
                    for b in bands
                ),
            )
    if result.sensors:
        say("Cross-validated accuracy on each sensor's bands, with no atmosphere or mixed pixels:")
        table(
            ["sensor", "accuracy", "method", "bands", "not covered"],
            (
                [s.sensor, s.accuracy, s.method, " ".join(s.bands), " ".join(s.missing)]
                for s in result.sensors
            ),
        )
    for title, path in (("Table", result.table), ("Plot", result.plot)):
        if path:
            say(f"{title}: {path}")
