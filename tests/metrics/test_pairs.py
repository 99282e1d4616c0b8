"""Each patient's wins and pairs, against visiting every pair."""

import numpy as np
import pytest

from misscvae_lite.metrics import concordant_pairs
from misscvae_lite.metrics.concordant_pairs import all_pairs, group, later_pairs


def patients(rng, n, times, digits):
    risk = np.exp(2 * rng.normal(size=n)).round(digits)  # skewed, so that some bins are crowded
    return group(np.sort(rng.integers(0, times, n)), risk, rng.uniform(0, 3, n))


@pytest.mark.parametrize("count", [all_pairs, later_pairs])
@pytest.mark.parametrize(("visited", "at_once"), [(0, 50), (0, 60_000), (20_000, 50)])
@pytest.mark.parametrize("digits", [0, 2, 12])
@pytest.mark.parametrize(("n_cases", "times"), [(1, 5), (40, 1), (300, 7), (300, 10_000)])
def test_totals_are_those_of_every_pair(
    monkeypatch, count, visited, at_once, digits, n_cases, times
):
    monkeypatch.setattr(concordant_pairs, "_MOST_AT_ONCE", at_once)
    monkeypatch.setattr(concordant_pairs, "_MOST_VISITED", visited)
    rng = np.random.default_rng(0)
    cases, others = patients(rng, n_cases, times, digits), patients(rng, 500, times, digits)
    count(cases, others)
    pairs = np.outer(cases.weight, others.weight)
    if count is later_pairs:
        pairs *= cases.time[:, None] < others.time
    wins = pairs * (1 + np.sign(cases.risk[:, None] - others.risk)) / 2
    for counted, axis in [(cases, 1), (others, 0)]:
        assert counted.wins == pytest.approx(wins.sum(axis=axis), abs=1e-8)
        assert counted.pairs == pytest.approx(pairs.sum(axis=axis), abs=1e-8)
