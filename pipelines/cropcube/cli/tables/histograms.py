"""Histograms, and the forecasts that a job makes from them."""

from cropcube.cli.tables import say, table
from cropcube.results.histograms import HistogramResult
from cropcube.wording import some
from cropcube.yields.job import YieldOutcome

_NOTABLE_OUTSIDE = 0.01


def show_histograms(result: HistogramResult) -> None:
    rows = []
    for year, pixels in result.pixels.items():
        hectares, empty = result.crop_hectares.get(year), result.empty_zones.get(year, [])
        area = None if hectares is None else round(hectares)
        rows.append([year, result.zones - len(empty), len(empty), pixels, area])
    table(["year", "zones", "empty zones", "pixels", "crop, ha"], rows)
    for year, zones in result.empty_zones.items():
        say(f"No pixel to count in {year}: {some(zones)}")
    for year, zones in result.uncovered_zones.items():
        say(f"No crop area or production in {year}, as the mask misses part of: {some(zones)}")
    if result.uncovered_zones:
        say("If unlabelled ground has none of the crop, set complete = true in [histograms.mask].")
    for year, bands in result.empty_steps.items():
        for days in dict.fromkeys(map(tuple, bands.values())):
            names = [band for band, own in bands.items() if tuple(own) == days]
            say(f"No value in {year} for {some(names)} at the steps from day {some(days)}")
    if result.gaps:
        say(f"{result.gaps:,} histograms of one zone, band and step have no clear pixel.")
    for band, share in result.outside.items():
        if share >= _NOTABLE_OUTSIDE:
            say(f"{share:.0%} of {band} lies outside its bins; widen it in `ranges`.")


def show_yields(outcome: YieldOutcome) -> None:
    from cropcube.cli.tables.yields import show_scores  # it loads SciPy

    unit = f" in {outcome.unit}" if outcome.unit else ""
    years = some(outcome.test_years)
    say(f"{outcome.target.capitalize()}{unit}: {years}, each from earlier years")
    show_scores(outcome.scores, outcome.default, outcome.network, outcome.level)
    for warning in outcome.warnings:
        say(f"Note: {warning}")
    say(f"Yield:   {outcome.tables['forecasts']}")
