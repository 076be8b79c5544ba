"""Histograms, and the forecasts that a job makes from them."""

from collections.abc import Sequence

from cropcube.cli.tables import say, table
from cropcube.results.histograms import HistogramResult
from cropcube.yields.job import YieldOutcome

_SHOWN = 8
_NOTABLE_OUTSIDE = 0.01


def _some(names: Sequence[object]) -> str:
    more = f" and {len(names) - _SHOWN} more" if names[_SHOWN:] else ""
    return ", ".join(map(str, names[:_SHOWN])) + more


def show_histograms(result: HistogramResult) -> None:
    rows = []
    for year, pixels in result.pixels.items():
        hectares, empty = result.crop_hectares.get(year), result.empty_zones.get(year, [])
        area = None if hectares is None else round(hectares)
        rows.append([year, result.zones - len(empty), len(empty), pixels, area])
    table(["year", "zones", "empty zones", "pixels", "crop, ha"], rows)
    for year, zones in result.empty_zones.items():
        say(f"No pixel to count in {year}: {_some(zones)}")
    for year, bands in result.empty_steps.items():
        for days in dict.fromkeys(map(tuple, bands.values())):
            names = [band for band, own in bands.items() if tuple(own) == days]
            say(f"No value in {year} for {_some(names)} at the steps from day {_some(days)}")
    if result.gaps:
        say(f"{result.gaps:,} histograms of one zone, band and step have no clear pixel.")
    for band, share in result.outside.items():
        if share >= _NOTABLE_OUTSIDE:
            say(f"{share:.0%} of {band} lies outside its bins; widen it in `ranges`.")


def show_yields(outcome: YieldOutcome) -> None:
    unit = f", {outcome.unit}" if outcome.unit else ""
    say(f"Each of {_some(outcome.test_years)} predicted from the years before it:")
    table(
        ["model", f"RMSE{unit}", "R2", "bias", f"in {outcome.level:.0%} interval"],
        (
            [name + " (default)" * (name == outcome.default), s.rmse, s.r2, s.bias, s.coverage]
            for name, s in outcome.scores.items()
        ),
    )
    for warning in outcome.warnings:
        say(f"Note: {warning}")
    say(f"Yield:   {outcome.tables['forecasts']}")
