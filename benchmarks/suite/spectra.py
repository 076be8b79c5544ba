"""Choosing, training and applying a classifier of spectra."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.suite.harness import Feature, Trial, Verdict, as_accurate, command, peer, python
from benchmarks.suite.inputs import cached
from tests.leaves import leaves, wide

_WAVELENGTHS, _TESTED = np.arange(400.0, 1001, 2), 2000
_LOADS = "cropcube_models.spectra.networks, scipy.signal, sklearn.linear_model"


def spectra(scale: int) -> Trial:
    count = 300 * scale

    def make(folder: Path) -> None:
        dips = np.linspace(430, 970, 7)
        made = leaves(count + _TESTED, 7, wavelengths=_WAVELENGTHS, dips=dips, depth=0.004, seed=21)
        table = wide(*made, _WAVELENGTHS).round(5)
        table[:count].to_csv(folder / "train.csv", index=False)
        table[count:].to_csv(folder / "test.csv", index=False)

    folder = cached(f"spectra-{scale}", make)
    train, test = str(folder / "train.csv"), str(folder / "test.csv")

    def check(*folders: Path) -> Verdict:
        found = (pd.read_csv(each / "out.csv")["predicted"] for each in folders)
        return as_accurate(*(np.mean(each == pd.read_csv(test)["crop"]) for each in found))

    training = command("spectra", "train", train, "--label", "crop", "--out", "model")
    calls = f"train({train!r}, 'crop', out='model') and predict('model', {test!r}, 'out.csv') and 0"
    return Trial(
        f"{count:,} spectra of {len(_WAVELENGTHS)} bands in 7 classes, and {_TESTED:,} to classify",
        f"{training} && {command('spectra', 'predict', 'model', test, 'out.csv')}",
        python(f"from cropcube.spectra import predict, train; import {_LOADS}", calls),
        peer("grid_search:classify", train, test, "svm", "lda"),
        check,
    )


FEATURES = (Feature("spectra", "scikit-learn grid", spectra),)
