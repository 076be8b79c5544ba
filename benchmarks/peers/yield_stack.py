"""Yield anomalies from the bands' anomalies: scikit-learn's ridge, forest and SVR, stacked.

The stack's weights come from folds of whole years. It gives no intervals.
"""

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.svm import SVR


def evaluate(store: str, table: str, years: list[int]) -> float:
    """The mean RMSE of the test years."""
    counts = xr.open_zarr(store, consolidated=False, chunks=None)["histogram"].load()
    figures = pd.read_csv(table, dtype={"zone": str}).set_index(["zone", "year"])["yield"]
    observed = figures.unstack().loc[counts["zone"], counts["year"]].to_numpy()
    shares, bins = counts / counts.sum("bin"), counts["bin"]
    mean = xr.dot(shares, bins)
    series = np.stack([mean, np.sqrt(xr.dot(shares, bins**2) - mean**2)], axis=2)
    series, errors = series.reshape(*observed.shape, -1), []
    for known in np.searchsorted(counts["year"], years):
        x = series - np.nanmean(series[:, :known], axis=1, keepdims=True)
        x = np.nan_to_num(x / np.nanstd(x[:, :known], axis=(0, 1)))
        level = observed[:, :known].mean(axis=1, keepdims=True)
        trend = np.polyfit(range(known), (observed - level)[:, :known].mean(axis=0), 1)
        y = observed - level - np.polyval(trend, range(observed.shape[1]))
        rows, targets = x[:, :known].reshape(-1, x.shape[2]), y[:, :known].ravel()
        folds = list(GroupKFold(5).split(rows, groups=np.tile(range(known), len(y))))
        members = {
            "ridge": RidgeCV(np.logspace(1, 5, 9)),
            "trees": ExtraTreesRegressor(min_samples_leaf=3, max_features=0.3, random_state=0),
            "svr": SVR(C=targets.std()),
        }
        weights = LinearRegression(positive=True)
        stack = StackingRegressor(list(members.items()), weights, cv=folds, n_jobs=-1)
        missed = stack.fit(rows, targets).predict(x[:, known]) - y[:, known]
        errors.append(np.sqrt(np.mean(missed**2)))
    return float(np.mean(errors))
