"""Forecasting three years' yields, each from the years before it."""

from pathlib import Path

from benchmarks.suite.harness import Feature, Trial, Verdict, calling, command, peer, result
from benchmarks.suite.inputs import cached
from benchmarks.yield_cases import simulate

_YEARS, _TESTED = range(2011, 2023), [2020, 2021, 2022]
_LOADS = "cropcube.yields.histograms, sklearn.ensemble, sklearn.svm"


def yields(scale: int) -> Trial:
    zones = 15 * scale
    folder = cached(
        f"yields-{scale}",
        lambda to: simulate("weather", zones, _YEARS, seed=31, steps=20, bins=24).write(to),
    )
    store, table = folder / "histograms.zarr", folder / "yields.csv"

    def check(ours: Path, theirs: Path) -> Verdict:
        own, other = result(ours)["models"]["blend"]["rmse"], result(theirs)
        return Verdict(f"RMSE {own:.2f}, peer's {other:.2f}", own <= 1.05 * other)

    options = "--test-years", ",".join(map(str, _TESTED)), "--models", "blend", "--json"
    return Trial(
        f"{zones} zones by {len(_YEARS)} years of histograms",
        command("yield", "evaluate", store, "--yields", table, *options),
        calling("cropcube.yields:evaluate", store, table, _TESTED, models="blend", loads=_LOADS),
        peer("yield_stack:evaluate", store, table, _TESTED),
        check,
    )


FEATURES = (Feature("yield", "scikit-learn stack", yields),)
