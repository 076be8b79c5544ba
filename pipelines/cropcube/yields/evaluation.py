"""`cropcube yield evaluate`."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cropcube.errors import InputError, as_input_error
from cropcube.wording import some
from cropcube.yields.forecasts import outlines_beside, production_unit, zone_forecasts
from cropcube.yields.inputs import Inputs, read_inputs
from cropcube.yields.options import Options, Paths, Years, check_level, expand_paths, parse_years
from cropcube.yields.outputs import check_results_folder, write_results
from cropcube.yields.results import YieldEvaluation
from cropcube.yields.trials import Trials, lead_times, run_trials
from cropcube_models.yields.study import DEFAULT, NAIVE, NAMES, Study, expand, obstacle

_TEST_YEARS = 3


@as_input_error()
def evaluate(
    histograms: Paths,
    yields: Paths,
    test_years: Years | None = None,
    *,
    models: str | Iterable[str] | None = None,
    level: float = 0.9,
    lead_times: bool = False,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> YieldEvaluation:
    """Forecast each test year from the years before it, and score every model.

    `histograms` is a Zarr store, or tables of regional means. `test_years` defaults to the last
    three with figures. The blend and the naive baselines run whatever `models` says. `out` is a
    folder for tables and figures, and `options` are the fields of `Options`. Raises InputError.
    """
    check_level(level)
    names = model_names(models)
    years = None if test_years is None else parse_years(test_years)
    if out is not None:
        check_results_folder(Path(out))
    outlines = {} if out is None else outlines_beside(expand_paths(histograms)[0])
    inputs = read_inputs(histograms, yields, Options(**options))
    study = inputs.study(inputs.options.until)
    result, trials = assess(inputs, study, DEFAULT, names, years, level, lead_times)
    if out is None:
        return result
    return write_results(Path(out), result, trials, inputs, outlines)


def model_names(models: str | Iterable[str] | None, default: str = DEFAULT) -> tuple[str, ...]:
    if models is None:
        return NAMES
    asked = models.split(",") if isinstance(models, str) else models
    return expand([default, *NAIVE, *(name.strip().lower() for name in asked)])


def assess(
    inputs: Inputs,
    study: Study,
    default: str,
    names: tuple[str, ...],
    asked: list[int] | None,
    level: float,
    with_lead_times: bool,
) -> tuple[YieldEvaluation, Trials]:
    panel, seen, options = study.panel, inputs.observations, inputs.options
    years, warnings = _test_years(study, default, asked)
    if with_lead_times:
        seen.check_mask()
    reasons = {name: [obstacle(name, panel.before(year)) for year in years] for name in names}
    skipped = {name: next(filter(None, found)) for name, found in reasons.items() if any(found)}
    names = tuple(name for name in names if name not in skipped)
    trials = run_trials(study, names, years, level, "Evaluating")

    tested = np.isin(panel.years, years)
    if unseen := int((np.isfinite(panel.target) & (panel.rows < 0))[:, tested].sum()):
        warnings.append(f"{unseen} figure(s) of the test years have no imagery and were not scored")
    if "cnn-s-gpr" in names and np.isnan(panel.places).all():
        warnings.append("The zones have no lon and lat, so cnn-s-gpr takes none for neighbours")
    if not seen.mask_in_season:
        warnings.append(
            "The crop masks appeared after each season: these are no forecasts, but estimates"
        )
    leads = lead_times(inputs, default, years, level) if with_lead_times else []
    published = np.isfinite(trials.observed)
    forecasts = []
    for year in years:
        observed = panel.target[:, year - panel.years[0]]
        forecasts += zone_forecasts(
            seen, year, trials.of_year(default, year), observed, inputs.unit
        )
    result = YieldEvaluation(
        default=default,
        models={name: trials.score(name) for name in names},
        skipped=skipped,
        target=options.target,
        unit=inputs.unit,
        production_unit=production_unit(seen, inputs.unit),
        network=options.network,
        level=level,
        until=None if options.until is None else str(options.until),
        simulated=seen.simulated,
        test_years=tuple(years),
        scored=int((published & ~trials.is_new).sum()),
        new_zones=int((published & trials.is_new).sum()),
        weights=trials.weights,
        lead_times=tuple(leads),
        audit=inputs.audit,
        warnings=(*inputs.warnings, *warnings),
        tables={},
        figures={},
        forecasts=tuple(forecasts),
    )
    return result, trials


def _test_years(study: Study, name: str, asked: list[int] | None) -> tuple[list[int], list[str]]:
    labelled = study.panel.labelled_years
    reasons = {year: obstacle(name, study.panel.before(year)) for year in labelled}
    usable = [year for year in labelled if not reasons[year]]
    years = [year for year in asked if year in labelled] if asked else usable[-_TEST_YEARS:]
    if asked and not years:
        raise InputError(
            f"no test year has both imagery and figures; choose among {some(labelled[::-1])}"
        )
    if wrong := [year for year in years or labelled if reasons[year]]:
        fix = f"test on {usable[0]} or later" if usable else "give more years or another model"
        raise InputError(f"to forecast {wrong[-1]}, the model {name} {reasons[wrong[-1]]}; {fix}")
    missing = [year for year in asked or () if year not in years]
    return years, [f"Not tested, for want of imagery or figures: {some(missing)}"] * bool(missing)
