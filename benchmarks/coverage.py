"""How often 95% intervals of area hold the truth: `python -m benchmarks.coverage`.

The maps are simulated. Each is a table of map classes (rows, unmapped first) by true classes.
"""

import numpy as np

from cropcube_models.allocation import Wanted, allocate
from cropcube_models.estimation import StratifiedSample, class_shares

SAMPLES, PIXELS = 4000, 10**8


def crossed(shares: list[float], right: float, unmapped: float = 0) -> np.ndarray:
    """Errors fall on the classes in proportion to their areas."""
    true = np.array(shares)
    wrong = (1 - right) / (1 - true @ true)
    mapped = wrong * np.outer(true, true) + (1 - wrong) * np.diag(true)
    return np.vstack([unmapped * true, (1 - unmapped) * mapped])


MAPS = {
    "75% right": crossed([0.3, 0.2, 0.5], 0.75),
    "85% right": crossed([0.3, 0.2, 0.5], 0.85),
    "85% right, 10% unmapped": crossed([0.3, 0.2, 0.5], 0.85, 0.1),
    "95% right": crossed([0.3, 0.2, 0.5], 0.95),
    "98% right": crossed([0.3, 0.2, 0.5], 0.98),
    "90% right, one crop on 3%": crossed([0.3, 0.03, 0.67], 0.9),
}


def coverage(table: np.ndarray, wanted: Wanted) -> tuple[int, np.ndarray]:
    """The sample's size, and each class's coverage."""
    random, pixels = np.random.default_rng(0), np.rint(table.sum(axis=1) * PIXELS).astype(int)
    points = allocate(pixels, np.array([True, True, False]), wanted)
    stratum, true = np.repeat(np.arange(len(points)), points), table.sum(axis=0)
    sample = StratifiedSample(stratum, pixels, pixels * 0.09)
    chances = (table[stratum] / table[stratum].sum(axis=1, keepdims=True)).cumsum(axis=1)
    held = np.zeros(len(true))
    for _ in range(SAMPLES):
        reference = 1 + (random.random((len(stratum), 1)) > chances).sum(axis=1)
        shares = class_shares(sample, reference, len(true))
        held += [abs(s.value - t) <= s.margin for s, t in zip(shares, true, strict=True)]
    return len(stratum), held / SAMPLES


def main() -> None:
    for name, table in MAPS.items():
        for wanted in (Wanted(), Wanted(size=200)):
            size, held = coverage(table, wanted)
            print(f"{name:28} {size:6} points", (100 * held).round(1))


if __name__ == "__main__":
    main()
