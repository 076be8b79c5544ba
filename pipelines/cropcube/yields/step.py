"""The work of a job's yield step."""

from dataclasses import replace
from pathlib import Path

from cropcube.errors import as_input_error
from cropcube.store.geoparquet import read_outlines
from cropcube.yields.evaluation import assess, model_names
from cropcube.yields.inputs import read_inputs
from cropcube.yields.job import YieldTable
from cropcube.yields.outputs import check_results_folder, write_results
from cropcube.yields.prediction import empty_zones, forecast_year, is_complete
from cropcube.yields.results import YieldOutcome
from cropcube.yields.training import fit_model, model_named
from cropcube_models.yields.folder import write_model


@as_input_error("[yield] ")
def make(table: YieldTable, histograms: Path, zones: Path | None, folder: Path) -> YieldOutcome:
    check_results_folder(folder)
    outlines = read_outlines(zones) if zones else {}
    name, asked = model_named(table.model), table.test_years and sorted(table.test_years)
    inputs = read_inputs(histograms, table.table, table.options)
    seen, study = inputs.observations, inputs.study(table.until)
    names = model_names(table.models, name)
    result, trials = assess(
        inputs, study, name, names, asked or None, table.level, table.lead_times
    )
    spec, state = fit_model(inputs, study, name)

    forecasts, warnings = list(result.forecasts), list(result.warnings)
    for year in (year for year in seen.seen_years if year > spec.years[-1]):
        steps, fitted = seen.reach(year), (spec, state)
        if not is_complete(seen, spec, year):
            if not seen.known(steps).any():
                warnings.append(f"It is too early in the season to forecast {year}")
                continue
            # This year's mask exists, whenever those of earlier years appeared.
            masked = replace(seen, mask_in_season=True, mask_day=None)
            current = replace(inputs, observations=masked)
            fitted = fit_model(current, current.study(steps), name)
            warnings.append(f"{year} is forecast from the first {steps} of {seen.steps} steps")
        forecasts += forecast_year(seen, *fitted, year, table.level)
        warnings += empty_zones(seen, year)

    result = replace(result, forecasts=tuple(forecasts))
    result = write_results(folder, result, trials, inputs, outlines)
    write_model(folder / "model", spec, state)
    return YieldOutcome(
        folder / "model", result.tables, result.figures, result.target, result.unit,
        result.production_unit, table.network, table.level, name, result.test_years, result.models,
        result.forecasts, tuple(warnings),
    )  # fmt: skip
