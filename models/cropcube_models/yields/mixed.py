"""A linear mixed model over zones and years, with its variances fitted by marginal likelihood.

Zone z's figures are X_z b + u_z + e_z. Each group of coefficients in b has one prior variance,
u_z is a sum of Gaussian processes over that zone's years, and e_z is noise. Given b
the zones are independent, so time and memory grow linearly with their number.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cropcube_models.yields.panel import Array

_ROUNDS = 20
_SMALLEST = 1e-8  # variance, for a target of variance 1


@dataclass(frozen=True)
class Mixed:
    coefficients: Array
    group_variances: Array
    kernel_variances: Array
    noise: float
    weights: Array  # (zone, year): a zone's u at any time is its covariances times these
    precision: Array  # (zone, year, year): the inverse covariance of u + e


def fit_mixed(target: Array, groups: Sequence[Array], kernels: Sequence[Array]) -> Mixed:
    """Fit by the fixed-point updates of MacKay, and of Fellner and Schall.

    `target` is (zone, year), NaN where unknown, on a scale near 1. Each group of columns
    broadcasts to (zone, year, column), and each kernel to (zone, year, year).
    """
    seen = np.isfinite(target)
    pairs = seen[:, :, None] & seen[:, None, :]
    values, eye = np.where(seen, target, 0), np.eye(target.shape[1])
    design = np.concatenate([group * seen[..., None] for group in groups], axis=-1, dtype=float)
    flat = design.reshape(seen.size, -1)
    member = np.repeat(np.arange(len(groups)), [group.shape[-1] for group in groups])

    # Every term starts with the same share of the variance.
    share = 1 / (len(groups) + len(kernels) + 1)
    power = np.bincount(member, np.einsum("ij,ij->j", flat, flat), len(groups)) / seen.sum()
    priors = share / np.maximum(power, 1e-3)
    variances = np.array([share / max((k * eye).sum(-1).mean(), 1e-3) for k in kernels])
    noise = share

    for round_ in range(_ROUNDS + 1):
        covariance = sum(v * kernel for v, kernel in zip(variances, kernels, strict=True)) * pairs
        covariance = covariance + np.where(seen, noise, 1)[..., None] * eye
        precision = np.linalg.inv(covariance) * pairs
        whitened = (precision @ design).reshape(flat.shape)
        root = np.sqrt(priors[member])
        shrinkage = np.linalg.inv(np.eye(len(root)) + (flat.T @ whitened) * np.outer(root, root))
        posterior = shrinkage * np.outer(root, root)
        coefficients = posterior @ (values.ravel() @ whitened)
        weights = (precision @ (values - design @ coefficients)[..., None])[..., 0]
        if round_ == _ROUNDS:
            break

        used = np.bincount(member, 1 - np.diag(shrinkage), len(groups))
        priors = _updated(priors, np.bincount(member, coefficients**2, len(groups)), used)
        spread = (whitened @ posterior).reshape(design.shape)
        projector = precision - spread @ whitened.reshape(design.shape).transpose(0, 2, 1)
        outer = weights[:, :, None] * weights[:, None, :]
        squares = variances**2 * [(outer * kernel).sum() for kernel in kernels]
        variances = _updated(
            variances, squares, variances * [(projector * k).sum() for k in kernels]
        )
        freedom = noise * np.einsum("zyy->", projector)
        noise = float(_updated(np.array(noise), noise**2 * (weights**2).sum(), freedom))
    return Mixed(coefficients, priors, variances, noise, weights, precision)


def _updated(variances: Array, squares: Array, freedom: Array) -> Array:
    """A term's sum of squares over its degrees of freedom, where the data say anything of it."""
    estimate = np.where(freedom > 1e-9, squares / np.maximum(freedom, 1e-9), variances)
    return np.maximum(estimate, _SMALLEST)
