import numpy as np
import pytest

from cropcube_models.allocation import Wanted, allocate, expected_precision
from cropcube_models.errors import ModelError
from cropcube_models.estimation import Z95, StratifiedSample, class_shares, sample_accuracy


def by_class(accuracy, key):
    return [figures[key] for figures in accuracy["classes"].values()]


def test_the_worked_example_of_olofsson_2014():
    """Table 8, with the map's classes as rows, and the figures of section 5."""
    counts = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    pixels = np.array([200_000, 150_000, 3_200_000, 6_450_000])
    mapped, reference = np.divmod(np.repeat(np.arange(16), counts.ravel()), 4)
    sample = StratifiedSample(mapped, pixels, pixels * 0.09)
    areas = [share.times(900_000) for share in class_shares(sample, reference + 1, 4)]
    assert [round(area.value) for area in areas] == [21_158, 11_686, 285_770, 581_386]
    assert [a.margin for a in areas] == pytest.approx([6_158, 3_756, 15_510, 16_282], abs=1.5)
    accuracy = sample_accuracy(sample, reference + 1, mapped + 1, "ABCD")
    for key, expected in {
        "users": [0.88, 0.73, 0.93, 0.96],
        "users_margin": [0.07, 0.10, 0.04, 0.02],
        "producers": [0.75, 0.85, 0.93, 0.96],
        "producers_margin": [0.21, 0.25, 0.03, 0.02],  # by its equation 7, as others find too
    }.items():
        assert by_class(accuracy, key) == pytest.approx(expected, abs=0.005)
    overall = accuracy["overall"], accuracy["overall_margin"]
    assert overall == pytest.approx((0.947, 0.018), abs=0.0005)


def test_the_worked_example_of_stehman_2014():
    """Forty points in four strata that are not the map's classes."""
    mapped, reference = (
        np.array([" ABCD".index(letter) for letter in text.replace(" ", "")])
        for text in (
            "AAAAAAABBB ABBBBBBBBB BBCCCCCCBB DDDDDDDDDD",
            "AAAAACBABC ABBBBBAABB CCCCCDDBBA DDDDDDDCCB",
        )
    )
    pixels = np.array([40_000, 30_000, 20_000, 10_000])
    sample = StratifiedSample(np.repeat(np.arange(4), 10), pixels, pixels * 1.0)
    a, _, c, _ = class_shares(sample, reference, 4)
    accuracy = sample_accuracy(sample, reference, mapped, "ABCD")
    b = accuracy["classes"]["B"]
    values = a.value, c.value, accuracy["overall"], b["users"], b["producers"]
    assert values == pytest.approx((0.35, 0.20, 0.63, 0.574, 0.794), abs=0.0005)
    assert accuracy["proportions"][2][1] == pytest.approx(0.08)
    margins = a.margin, c.margin, accuracy["overall_margin"]
    errors = np.array([*margins, b["users_margin"], b["producers_margin"]]) / Z95
    # As the R package mapaccuracy gives them.
    assert errors == pytest.approx(
        [0.0822478, 0.0642798, 0.0846422, 0.1247822, 0.1165479], abs=1e-7
    )


def population(random, size=60_000):
    """A simulated map that is 85% right and 4% unmapped, a later one, and the truth."""
    truth = random.choice([1, 2, 3], size, p=[0.3, 0.2, 0.5])

    def mapped(right):
        return np.where(random.random(size) < right, truth, random.integers(1, 4, size))

    return mapped(0.78) * (random.random(size) > 0.04), mapped(0.7), truth


@pytest.mark.parametrize("case", ["same map", "later map on unequal pixels"])
def test_95_percent_intervals_cover_the_truth_93_to_97_percent_of_the_time(case):
    random = np.random.default_rng(0)
    strata, later, truth = population(random)
    mapped = strata if case == "same map" else later
    sizes = np.ones(len(truth)) if case == "same map" else random.uniform(0.7, 1.3, len(truth))
    zone = random.random(len(truth)) < np.where(truth == 1, 0.7, 0.4)
    pixels, areas = np.bincount(strata), np.bincount(strata, sizes)
    points = allocate(pixels, np.array([True, True, False]), Wanted())
    members = [np.flatnonzero(strata == number) for number in range(4)]
    everywhere, right = np.ones(len(truth), bool), truth == mapped
    figures = [(truth == k, where) for k in (1, 2, 3) for where in (everywhere, zone)]
    figures += [(right, mapped > 0), (right, mapped == 1), (right, (truth == 1) & (mapped > 0))]
    true = [sizes[part & whole].sum() / sizes[whole].sum() for part, whole in figures]
    covered = []
    for _ in range(1000):
        drawn = np.concatenate(
            [random.choice(m, n, replace=False) for m, n in zip(members, points, strict=True)]
        )
        sample = StratifiedSample(strata[drawn], pixels, areas, sizes[drawn])
        found = [sample.ratio(part[drawn], whole[drawn]) for part, whole in figures]
        covered.append([abs(f.value - t) <= f.margin for f, t in zip(found, true, strict=True)])
    coverage = np.mean(covered, axis=0)
    assert ((coverage >= 0.93) & (coverage <= 0.97)).all(), coverage


def test_a_sample_without_errors_gives_no_interval_of_zero_width():
    sample = StratifiedSample(np.repeat([0, 1], 20), np.array([900, 100]), np.array([9.0, 1.0]))
    share = class_shares(sample, np.repeat([1, 2], 20), 2)[0]
    assert share.value == pytest.approx(0.9) and share.is_widened
    assert share.standard_error == pytest.approx(0.9 / 20, rel=0.02)  # what one point stands for


def test_the_allocation_meets_the_precision_with_no_points_to_spare():
    random, crops = np.random.default_rng(1), np.array([True, True, False])
    for _ in range(20):
        pixels = random.integers(10**7, 10**8, 4)
        points = allocate(pixels, crops, Wanted(precision=0.03))
        worst = expected_precision(pixels[None], points[None], 0.8)[:2].max()
        assert 0.0295 < worst <= 0.03
        others = (random.dirichlet(50 * points / points.sum()) * points.sum() for _ in range(50))
        assert all(
            expected_precision(pixels[None], other[None], 0.8)[:2].max() > 0.995 * worst
            for other in others
        )


def test_a_size_is_kept_and_small_strata_are_taken_whole():
    points = allocate(np.array([0, 3, 10**4, 10**6]), np.ones(3, bool), Wanted(size=300))
    assert points.sum() == 300 and points[:2].tolist() == [0, 3] and points[2] >= 50
    with pytest.raises(ModelError, match=r"0\.05 for 5%"):
        Wanted(precision=5)
