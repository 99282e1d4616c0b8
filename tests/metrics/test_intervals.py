"""Intervals against really leaving people out, and their coverage of known truth."""

import numpy as np
import pytest

from misscvae_lite import metrics
from misscvae_lite.metrics.jackknife import jackknife, mixed_intervals
from tests.metrics.cohorts import AT_HORIZON, HORIZON, TIMES, cohort


@pytest.mark.parametrize("score", [*AT_HORIZON, metrics.integrated_score])
def test_error_is_that_of_leaving_out_each_practice(score):
    people = cohort(1_500, death=0.1)
    practice = np.random.default_rng(0).integers(0, 25, 1_500)
    censoring = metrics.fit_censoring(*people.y)

    def on(rows, **options):
        y, options["censoring_covariates"] = [v[rows] for v in people.y], censoring[rows]
        if score is metrics.integrated_score:
            return score(people.incidence[rows], TIMES, *y, **options)
        return score(people.risk[rows], *y, HORIZON, **options)

    without = [on(practice != left_out).value for left_out in range(25)]
    error = on(practice >= 0, clusters=practice.astype(str)).error
    assert error == pytest.approx(np.sqrt(24 * np.var(without)), rel=0.03)


def test_integrated_score_has_the_plain_functions_value():
    people = cohort(300)
    arguments = (people.incidence, TIMES, *people.y)
    for loss, plain in [
        ("brier", metrics.integrated_brier_score_competing),
        ("nbll", metrics.integrated_nbll_competing),
    ]:
        assert metrics.integrated_score(*arguments, loss=loss).value == plain(*arguments)


def scores(people, y, clusters=None):
    """The four scores, and the Brier score's lead over risks that are too low."""
    each = [f(people.risk, *y, HORIZON, clusters=clusters) for f in AT_HORIZON]
    return [*each, each[0] - metrics.brier_at(0.7 * people.risk, *y, HORIZON, clusters=clusters)]


def coverage(results, population):
    truth = np.array([score.value for score in scores(population, population.uncensored)])
    _, low, high = np.array([[score.interval() for score in row] for row in results]).T
    return ((truth > low.T) & (truth < high.T)).mean(axis=0)


def test_intervals_cover_the_truth():
    studies = [cohort(500, seed=seed) for seed in range(1, 151)]
    covered = coverage([scores(study, study.y) for study in studies], cohort(100_000))
    assert ((covered > 0.91) & (covered < 0.995)).all()


def test_six_unequal_practices_are_enough_if_they_are_named():
    rng, named, unnamed = np.random.default_rng(0), [], []
    for seed in range(1, 101):
        practice = rng.choice(6, 1_000, p=rng.dirichlet([2] * 6))
        study = cohort(1_000, seed=seed, frailty=rng.lognormal(0, 0.4, 6)[practice])
        named.append(scores(study, study.y, practice))
        unnamed.append(scores(study, study.y))
    population = cohort(100_000, frailty=rng.lognormal(0, 0.4, 100_000))
    assert coverage(named, population).min() >= 0.9
    assert coverage(unnamed, population)[-1] < 0.8


def test_what_gives_no_interval():
    people = cohort(100)
    arguments = (people.risk, *people.y, HORIZON)
    alone = metrics.brier_at(*arguments, clusters=["one practice"] * 100)
    assert alone.value == metrics.brier_at(*arguments).value
    assert np.isnan(alone.interval()[1:]).all()
    with pytest.raises(ValueError, match="same clusters"):
        alone - metrics.brier_at(*arguments)
    with pytest.raises(ValueError, match="clusters has missing"):
        metrics.brier_at(*arguments, clusters=[None] + ["a"] * 99)


@pytest.mark.parametrize("clusters", [None, np.arange(200) % 7])
def test_a_mixture_of_scores_has_the_interval_of_its_mixed_influences(clusters):
    rng = np.random.default_rng(0)
    values, influences, weight = rng.normal(size=3), rng.normal(size=(3, 200)), rng.random(200)
    mixtures = rng.normal(size=(20, 3))
    scores = [jackknife(*each, weight, clusters) for each in zip(values, influences, strict=True)]
    direct = [jackknife(m @ values, m @ influences, weight, clusters).interval() for m in mixtures]
    np.testing.assert_allclose(mixed_intervals(scores, mixtures).T, direct)


@pytest.mark.parametrize("score", [metrics.calibration_slope, metrics.royston_d])
@pytest.mark.parametrize("n", [2, 40, 400])
def test_risks_in_perfect_order_have_no_finite_slope(score, n):
    duration, risk = np.arange(1, n + 1), np.linspace(0.9, 0.1, n)
    for risks in (risk, risk[::-1]):
        assert np.isnan(score(risks, duration, np.ones(n), n).value)
