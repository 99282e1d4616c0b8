import numpy as np
import pytest
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test
from scipy.stats import chi2_contingency

from misscvae_lite import metrics
from misscvae_lite.simulation import Simulator

TIMES = np.array([0.0, 1.0, 4.5, 10.0, 20.0])


@pytest.fixture(scope="module")
def sample():
    return Simulator(competing=0.5).sample(20_000, seed=1)


def test_kaplan_meier_equals_lifelines_with_ties(sample):
    duration, event = sample.y.duration.round(), sample.y.event > 0
    expected = KaplanMeierFitter().fit(duration, event).survival_function_at_times(TIMES)
    assert metrics.kaplan_meier(duration, event, TIMES) == pytest.approx(expected.to_numpy())


@pytest.mark.parametrize("cause", [1, 2])
def test_aalen_johansen_equals_lifelines_and_follows_the_truth(sample, cause):
    duration, event = sample.y.duration, sample.y.event
    peer = AalenJohansenFitter(calculate_variance=False).fit(duration, event, cause)
    estimate = metrics.aalen_johansen(duration, event, TIMES, cause)
    assert estimate == pytest.approx(peer.predict(TIMES).to_numpy())
    assert estimate == pytest.approx(sample.true_incidence(TIMES, cause).mean(axis=0), abs=0.012)


def test_aalen_johansen_on_a_worked_example_with_ties():
    duration, event = [1, 1, 1, 2, 3], [1, 2, 0, 1, 0]
    expected = [0, 1 / 5, 1 / 5 + 3 / 5 * 1 / 2, 1 / 2]
    assert metrics.aalen_johansen(duration, event, [0.5, 1, 2, 9]) == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [0, 5, 7.5, 20])
def test_censoring_weights_give_back_aalen_johansen_with_ties(sample, horizon):
    duration, event = sample.y.duration.round(), sample.y.event
    weights = metrics.censoring_weights(duration, event, horizon)
    assert weights.mean() == pytest.approx(1)
    assert (weights[(event == 0) & (duration < horizon)] == 0).all()
    assert np.mean(weights * ((event == 2) & (duration <= horizon))) == pytest.approx(
        metrics.aalen_johansen(duration, event, horizon, cause=2)[0]
    )


def test_censoring_weights_refuse_a_horizon_that_nobody_reaches():
    with pytest.raises(ValueError, match="Nobody is followed to time 5"):
        metrics.censoring_weights([1, 2, 3], [1, 1, 0], 5)
    assert metrics.censoring_weights([1, 2, 3], [1, 0, 1], 5) == pytest.approx([1, 0, 2])


def test_the_log_rank_test_matches_lifelines_with_ties():
    rng = np.random.default_rng(0)
    group, event = rng.random((2, 300)) < [[0.3], [0.7]]
    days = np.ceil(rng.exponential(10 + 3 * group))
    theirs = logrank_test(days[group], days[~group], event[group], event[~group]).p_value
    assert metrics.log_rank(days, event, group) == pytest.approx(theirs)
    assert np.isnan(metrics.log_rank(days, event, np.ones(300)))


def test_the_log_rank_test_of_millions_is_the_chi_squared_test_of_their_one_table():
    group = np.repeat([True, True, False, False], counts := [500_900, 999_100, 500_000, 1_000_000])
    event = np.repeat([1, 0, 1, 0], counts)
    expected = chi2_contingency(np.reshape(counts, (2, 2)), correction=False).pvalue
    assert metrics.log_rank(2 - event, event, group) == pytest.approx(expected, rel=1e-5)
