"""CNNFS: the wavelengths on which the paper's CNN reliably tells the classes apart."""

from dataclasses import dataclass

import numpy as np

from cropcube_models.errors import ModelError
from cropcube_models.spectra.axis import Floats, segments, spacing
from cropcube_models.spectra.methods import PUBLISHED_CNN, fitter, receptive_field
from cropcube_models.spectra.preprocess import preprocess
from cropcube_models.spectra.scorer import Array, Labels, Scorer
from cropcube_models.spectra.splits import Groups
from cropcube_models.spectra.stability import PERMUTATIONS, SUBSAMPLES, stability

MOST_SPECTRA = 1000
FEWEST_SPECTRA = 20
_COARSEST_NM = 25
_EPOCHS = 20  # the filters settle long before the softmax, which is refitted anyway
_PUBLISHED_POSITIONS = 10
_SHOULDERS = (-5, -4, -3, -2, 2, 3, 4, 5)  # positions
_STRIDE = int(PUBLISHED_CNN["pool1"] * PUBLISHED_CNN["pool2"])
_MARGIN = (receptive_field(PUBLISHED_CNN) - _STRIDE) // 2

# The paper's ten features of a green leaf. It draws them without figures; the limits are ours.
LANDMARKS = {
    "blue trough": (430, 510),
    "green peak": (520, 590),
    "red trough": (640, 690),
    "red edge": (690, 770),
    "NIR trough 1": (940, 1010),
    "NIR peak 1": (1050, 1130),
    "NIR trough 2": (1150, 1240),
    "NIR peak 2": (1240, 1320),
    "SWIR peak 1": (1600, 1720),
    "SWIR peak 2": (2150, 2280),
}


@dataclass(frozen=True)
class Band:
    """Neighbouring stable positions, merged. Wavelengths are in nm."""

    start: float
    end: float
    centre: float  # weighted by the positions' weights in the softmax
    score: float  # the best of its positions
    feature: str | None  # the landmark in which the centre lies


@dataclass(frozen=True, eq=False)
class Selection:
    bands: tuple[Band, ...]
    threshold: float
    chance: float  # the highest score that permuted labels gave
    centres: Floats  # of all positions
    scores: Floats


def select_bands(
    values: Floats,
    labels: Labels,
    wavelengths: Floats,
    preprocessing: str = "none",
    *,
    groups: Groups = None,
    published: bool = False,
    subsamples: int = SUBSAMPLES,
    permutations: int = PERMUTATIONS,
    seed: int = 0,
) -> Selection:
    """`wavelengths` ascend. Raises ModelError.

    `published` takes the ten best positions, stable or not, and uses the CNN's features alone.
    """
    if subsamples < 2 or permutations < 1:
        raise ModelError("Give at least 2 subsamples and 1 permutation.")
    runs = [_grid(wavelengths, run) for run in segments(wavelengths)]
    grid = np.concatenate(runs)
    if spacing(wavelengths) > _COARSEST_NM or len(grid) < 2 * _STRIDE:
        raise ModelError(
            f"Band selection needs spectra over {2 * _STRIDE} nm or more, in steps of at most "
            f"{_COARSEST_NM} nm; these have {len(wavelengths)} bands."
        )
    values, labels = _independent(values, labels, groups, seed)
    prepared = preprocess(preprocessing, values, wavelengths)
    gridded = np.array([np.interp(grid, wavelengths, spectrum) for spectrum in prepared])
    scorer = fitter("cnn")(gridded, labels, [{**PUBLISHED_CNN, "epochs": _EPOCHS}], seed)[0]
    breaks = np.cumsum([len(run) for run in runs])[:-1]
    parts = np.split((gridded - scorer.mean) / scorer.scale, breaks, axis=1)
    features = np.concatenate([_convolved(scorer, part) for part in parts], axis=1)
    if not published:
        contrasts = np.hstack([_contrasts(part) for part in np.split(gridded, breaks, axis=1)])
        features = np.dstack([features, contrasts.astype(np.float32)])
    found = stability(features, labels, subsamples, permutations, seed)

    cells = [run[n : n + _STRIDE] for run in runs for n in range(0, len(run), _STRIDE)]
    centres = np.array([cell.mean() for cell in cells])
    stable = np.flatnonzero(found.scores > found.threshold)
    if published:
        best = np.lexsort((-found.strengths, -found.scores))[:_PUBLISHED_POSITIONS]
        stable = np.sort(best[found.scores[best] > 0])
    # Positions on the two sides of a dropped range are neighbours in number only.
    is_apart = np.diff(centres[stable]) > 1.01 * _STRIDE * spacing(grid)
    bands = []
    for merged in np.split(stable, np.flatnonzero(is_apart) + 1) if len(stable) else []:
        centre = round(float(np.average(centres[merged], weights=found.strengths[merged])), 1)
        start, end = float(cells[merged[0]][0]), float(cells[merged[-1]][-1])
        names = (name for name, (low, high) in LANDMARKS.items() if low <= centre < high)
        bands.append(Band(start, end, centre, float(found.scores[merged].max()), next(names, None)))
    return Selection(tuple(bands), found.threshold, found.chance, centres, found.scores)


def _grid(wavelengths: Floats, run: slice) -> Floats:
    """Whole nanometres, as in the paper, so that a position is 8 nm from any instrument."""
    step = max(1, round(np.ptp(wavelengths) / 2500))
    first, last = np.round(wavelengths[run][[0, -1]])
    return np.arange(first, last + 1, step, dtype=np.float64)


def _independent(
    values: Floats, labels: Labels, groups: Groups, seed: int
) -> tuple[Floats, Labels]:
    """One spectrum for each class of each group: repeats would make chance differences stable."""
    if groups is not None:
        pairs = np.unique(groups, return_inverse=True)[1] * (labels.max() + 1) + labels
        _, first, unit, sizes = np.unique(pairs, True, True, True)
        sums = np.zeros((len(first), values.shape[1]))
        np.add.at(sums, unit, values)
        values, labels = sums / sizes[:, None], labels[first]
    if len(labels) < FEWEST_SPECTRA:
        raise ModelError(
            f"Band selection needs {FEWEST_SPECTRA} spectra or groups and there are {len(labels)}; "
            "measure more, or set the group to none if the spectra are independent."
        )
    # Taking each class in turn keeps the rare ones.
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    turn = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    kept = order[np.argsort(turn, kind="stable")[:MOST_SPECTRA]]
    return values[kept], np.unique(labels[kept], return_inverse=True)[1]


def _convolved(scorer: Scorer, run: Floats) -> Array:
    """The features of one run of channels, padded so that position n is centred on its nth 8 nm."""
    padding = (_MARGIN, _MARGIN + -run.shape[1] % _STRIDE)
    return scorer.convolve(np.pad(run, ((0, 0), padding), "symmetric"))


def _contrasts(run: Floats) -> Floats:
    """What each position's shoulders fail to predict of it. The labels play no part.

    The CNN's filters are too narrow for this. They miss a faint dip under changes of brightness,
    and answer to the flanks of a strong one.
    """
    sums = np.add.reduceat(run - run.mean(axis=0), np.arange(0, run.shape[1], _STRIDE), axis=1)
    result = np.empty_like(sums)
    for position, own in enumerate(sums.T):
        beside = sums[:, [position + n for n in _SHOULDERS if 0 <= position + n < sums.shape[1]]]
        result[:, position] = own - beside @ np.linalg.lstsq(beside, own)[0]
    return result
