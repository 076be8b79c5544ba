"""Averaging repeated readings of one sample."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cropcube.errors import InputError
from cropcube.spectra.reading.spectra import Spectra
from cropcube.tables.read import Table


def averaged(spectra: Spectra, by: str | int | None, path: Path, *distinct: str | None) -> Spectra:
    """`by` is a column that names the sample, or the number of consecutive readings of each.

    Readings that differ in folder, or in a `distinct` column such as the label, are never mixed.
    A sample keeps its first row's columns.
    """
    if by is None:
        return spectra
    table = Table(path, spectra.columns)
    apart = {found for name in (*distinct, "subfolder") if name and (found := table.find(name))}
    keys = spectra.columns[sorted(apart)].assign(**{"": 0})
    kinds = keys.groupby(list(keys), sort=False)
    if not str(by).isdecimal():
        names = table.text(table.require(str(by)))
        # A row without a name is a sample of its own.
        keys[""] = np.where(names == "", -1 - np.arange(len(names)), pd.factorize(names)[0])
    elif not int(by) or (kinds.size().to_numpy() % int(by)).any():
        raise InputError(
            f"the spectra of a class, group or folder in {path} do not come in whole sets of {by}; "
            "remove the odd readings, or average by a column"
        )
    else:
        keys[""] = kinds.cumcount() // int(by)
    samples = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    first = np.unique(samples, return_index=True)[1]
    return replace(
        spectra,
        values=pd.DataFrame(spectra.values).groupby(samples).mean().to_numpy(),
        columns=spectra.columns.iloc[first].reset_index(drop=True),
    ).noting(f"{len(samples):,} readings are averaged to {len(first):,} spectra.")
