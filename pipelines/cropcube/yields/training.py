"""`cropcube yield train`."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from cropcube import progress
from cropcube.errors import InputError, as_input_error
from cropcube.store.inputs import check_folders
from cropcube.yields.inputs import Inputs, read_inputs
from cropcube.yields.options import Options, Paths
from cropcube.yields.results import YieldTraining
from cropcube.yields.trials import weights_of
from cropcube_models.yields.folder import YieldSpec, check_folder, write_model
from cropcube_models.yields.panel import State
from cropcube_models.yields.study import DEFAULT, NAMES, NEURAL, Study


@as_input_error()
def train(
    histograms: Paths,
    yields: Paths,
    out: str | PathLike[str],
    *,
    model: str = DEFAULT,
    last_year: int | None = None,
    **options: Any,
) -> YieldTraining:
    """Fit one model on every year up to `last_year`, and write it to the folder `out`.

    The arguments are those of `evaluate`. Raises InputError.
    """
    name = model_named(model)
    check_folders(Path(out))
    check_folder(Path(out))
    inputs = read_inputs(histograms, yields, Options(**options))
    study = inputs.study(inputs.options.until)
    spec, state = fit_model(inputs, study, name, last_year)
    write_model(Path(out), spec, state)
    samples = int(study.panel.before(spec.years[-1] + 1).labelled.sum())
    weights = weights_of(state) if name == DEFAULT else {}
    return YieldTraining(
        Path(out), name, spec.network, spec.unit, tuple(spec.years), samples, weights,
        inputs.audit, inputs.warnings,
    )  # fmt: skip


def model_named(model: str) -> str:
    if (name := model.strip().lower()) not in NAMES:
        raise InputError(f"there is no yield model {model!r}; choose from {', '.join(NAMES)}")
    return name


def fit_model(
    inputs: Inputs, study: Study, name: str, last_year: int | None = None
) -> tuple[YieldSpec, State]:
    seen, panel = inputs.observations, study.panel
    published = panel.years[np.isfinite(panel.target).any(axis=0)].tolist()
    years = [year for year in published if last_year is None or year <= last_year]
    if not years:
        raise InputError(f"the figures start in {published[0]}; give a later last year")
    with progress.track(f"Fitting {name}"):
        state = study.fit(name, years[-1] + 1)
    known, shares = panel.imagery.known, panel.imagery.shares
    reach = np.median([seen.reach(year) for year in seen.seen_years if year <= years[-1]] or [0])
    spec = YieldSpec(
        model=name,
        network=inputs.options.network if name in NEURAL else None,
        target=inputs.options.target,
        unit=inputs.unit,
        years=years,
        zones=list(seen.zones),
        bands=list(seen.bands),
        days=None if seen.ends is None else seen.ends.tolist(),
        known=[seen.steps] * len(seen.bands) if known is None else known.tolist(),
        is_part_season=known is not None,
        needed=int(reach if known is None else min(reach, known.max())),
        bins=None if shares is None else shares.shape[-1],
        edges=None if seen.edges is None else seen.edges.tolist(),
        season_start=inputs.options.season_start,
        simulated=seen.simulated,
    )
    return spec, state
