"""What an analyst would write for spectra: a scikit-learn grid search with five folds."""

import sys

import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


def classify(train: str, test: str, *methods: str) -> None:
    """Write out.csv. The `methods` are svm, lda or both."""
    learnt, held = pd.read_csv(train), pd.read_csv(test)
    bands = [name for name in held if name.removeprefix("Wave_")[0].isdigit()]
    widths = [each / len(bands) for each in (0.4, 1, 3)]
    grids = {
        "svm": {"model": [SVC()], "model__C": [10, 100, 1000], "model__gamma": widths},
        "lda": {
            "model": [LinearDiscriminantAnalysis("lsqr")],
            "model__shrinkage": [1e-5, 1e-4, 1e-3, 1e-2],
        },
    }
    pipeline = Pipeline([("scale", StandardScaler()), ("model", SVC())])
    search = GridSearchCV(pipeline, [grids[method] for method in methods], cv=5, n_jobs=-1)
    search.fit(learnt[bands], learnt["crop"])
    pd.DataFrame({"predicted": search.predict(held[bands])}).to_csv("out.csv")


if __name__ == "__main__":
    classify(*sys.argv[1:])
