"""The folder of an evaluation's tables and figures."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.store import formats
from cropcube.store.inputs import check_folders
from cropcube.tables.write import write_table
from cropcube.yields.forecasts import forecast_frame, write_with_outlines
from cropcube.yields.inputs import Inputs
from cropcube.yields.results import YieldEvaluation
from cropcube.yields.trials import Trials
from cropcube_catalog.paths import scratch

_MARKER = "yield-results.json"
TABLES = {
    "forecasts": "forecasts.csv",
    "evaluation": "evaluation.csv",
    "models": "models.csv",
    "lead_times": "lead-times.csv",
    "implausible": "implausible.csv",
    "unmatched": "unmatched.csv",
    "zones": "forecasts.parquet",
}


def check_results_folder(folder: Path) -> None:
    """Raises InputError unless the folder is new, empty, or one of earlier results."""
    check_folders(folder)
    is_used = folder.is_file() or any(folder.glob("*"))
    if is_used and formats.YIELDS.read(folder / _MARKER) is None:
        raise InputError(f"{folder} holds something other than yield results; name a new folder")


def write_results(
    folder: Path,
    result: YieldEvaluation,
    trials: Trials,
    inputs: Inputs,
    outlines: dict[str, bytes],
) -> YieldEvaluation:
    """Replace the results of an earlier run, and leave any other file as it is."""
    from cropcube.yields.figures import FIGURES, Evidence, draw

    check_results_folder(folder)
    frames = _frames(result, trials, inputs)
    with scratch(folder) as staged:
        for name, frame in frames.items():
            write_table(staged / TABLES[name], frame)
        if outlines:
            write_with_outlines(staged / TABLES["zones"], frames["forecasts"], outlines)
        figures = draw(staged, Evidence(result, trials, inputs, outlines))
        tables = {name: file for name, file in TABLES.items() if (staged / file).exists()}
        formats.YIELDS.write(folder / _MARKER, {"tables": tables, "figures": figures})
        for file in (*TABLES.values(), *FIGURES):
            if (staged / file).exists():
                (staged / file).replace(folder / file)
            else:
                (folder / file).unlink(missing_ok=True)
    return replace(
        result,
        tables={name: folder / file for name, file in tables.items()},
        figures={caption: folder / file for caption, file in figures.items()},
    )


def _frames(result: YieldEvaluation, trials: Trials, inputs: Inputs) -> dict[str, pd.DataFrame]:
    scores = pd.json_normalize([{"model": n, **asdict(s)} for n, s in result.models.items()])
    scores.columns = scores.columns.str.replace("by_year.", "")
    rows = {"zone": np.array(inputs.observations.zones)[trials.zone], "year": trials.year}
    means = {name: forecast.mean for name, forecast in trials.forecasts.items()}
    frames = {
        "forecasts": forecast_frame(result.forecasts, result.unit),
        "evaluation": scores.assign(unit=result.unit),
        "models": pd.DataFrame({**rows, "observed": trials.observed, **means}),
        "lead_times": pd.DataFrame(map(asdict, result.lead_times)),
        "implausible": pd.DataFrame(map(asdict, result.audit.implausible)),
        "unmatched": pd.DataFrame({"zone": result.audit.unmatched}),
    }
    return {name: frame for name, frame in frames.items() if len(frame)}
