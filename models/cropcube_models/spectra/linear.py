"""The linear methods. Each fits all of its settings at once, for little more than one costs."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from cropcube_models.spectra.axis import Floats
from cropcube_models.spectra.scaling import Binned, moments
from cropcube_models.spectra.scorer import Dense, Labels, Scorer, Setting


def fit_lda(values: Floats, labels: Labels, settings: Sequence[Setting], _: int) -> list[Scorer]:
    """Discriminant analysis, with `shrinkage` times each bin's noise added to the covariance."""
    binned = Binned.of(values)
    members = np.eye(labels.max() + 1)[labels]
    shares = members.mean(axis=0)
    means = binned.values.T @ members / members.sum(axis=0)
    noise = binned.noise()[:, None]
    within = (binned.covariance - (means * shares) @ means.T) / (noise * noise.T)
    scorers = []
    for setting in settings:
        factor = cho_factor(within + setting["shrinkage"] * np.eye(len(within)))
        weight = cho_solve(factor, means / noise) / noise
        bias = np.log(shares) - (means * weight).sum(axis=0) / 2
        scorers.append(binned.scorer(Dense(weight, bias)))
    return scorers


def fit_plsda(values: Floats, labels: Labels, settings: Sequence[Setting], _: int) -> list[Scorer]:
    """Partial least squares on class indicators, by Dayal and MacGregor's kernel algorithm."""
    mean, scale = moments(values)
    inputs = (values - mean) / scale
    members = np.eye(labels.max() + 1)[labels]
    cross = inputs.T @ members
    most = int(max(setting["components"] for setting in settings))
    rotations, loadings = np.zeros((2, most, inputs.shape[1]))
    responses = np.zeros((most, members.shape[1]))
    for component in range(most):
        direction = cross @ np.linalg.eigh(cross.T @ cross)[1][:, -1]
        if (length := np.linalg.norm(direction)) < 1e-9:
            break
        rotation = (direction - loadings @ direction @ rotations) / length
        scores = inputs @ rotation
        rotations[component] = rotation
        loadings[component] = scores @ inputs / (scores @ scores)
        responses[component] = rotation @ cross / (scores @ scores)
        cross -= np.outer(scores @ inputs, responses[component])
    counts = [int(setting["components"]) for setting in settings]
    layers = [Dense(rotations[:n].T @ responses[:n], members.mean(axis=0)) for n in counts]
    return [Scorer(mean, scale, (layer,)) for layer in layers]


def fit_softmax(
    values: Floats, labels: Labels, settings: Sequence[Setting], _: int
) -> list[Scorer]:
    """Multinomial logistic regression on standardised channels, with scikit-learn's `C`."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    mean, scale = moments(values)
    inputs = ((values - mean) / scale).astype(np.float32)
    regression = LogisticRegression(max_iter=300, warm_start=True)
    scorers = []
    for setting in settings:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=setting["C"]).fit(inputs, labels)
        weight, bias = regression.coef_.T.astype(float), regression.intercept_.astype(float)
        if len(bias) == 1:
            weight, bias = weight * [-0.5, 0.5], bias * [-0.5, 0.5]
        scorers.append(Scorer(mean, scale, (Dense(weight, bias),)))
    return scorers
