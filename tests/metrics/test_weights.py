"""Sampling weights: against repeated rows, and in samples of a known population."""

import dataclasses
import inspect

import numpy as np
import pytest

from misscvae_lite import metrics
from tests.metrics.cohorts import AT_HORIZON, HORIZON, TIMES, cohort

NO_WEIGHTS = {"follow_up_reaches", "pool", "sample_size"}
METRICS = [name for name in metrics.__all__ if name.islower() and name not in NO_WEIGHTS]
WITH_CENSORING = [
    name
    for name in METRICS
    if "censoring_covariates" in inspect.signature(getattr(metrics, name)).parameters
]
# These depend a little on the number of rows: by centiles, by ranks, or as copies pair together.
NEARLY = {
    "calibration_curve": 2e-3,
    "royston_d": 5e-3,
    "concordance_td": 1e-3,
    "concordance_td_competing": 1e-3,
}


def call(name, people, rows, **options):
    """Call any metric on some rows, with tied times and risks."""
    duration, event = np.ceil(people.y[0][rows] * 8) / 8, people.y[1][rows]
    incidence, function = people.incidence[rows], getattr(metrics, name)
    wanted = inspect.signature(function).parameters
    one_cause = "survival" in wanted or name == "kaplan_meier"
    known = {
        "duration": duration,
        "event": event > 0 if one_cause else event,
        "risk": incidence[:, -1].round(3),
        "survival": 1 - incidence,
        "truth": (1 - incidence) ** 2,
        "incidence": incidence,
        "incidences": [incidence / 2, incidence / 3],
        "times": TIMES,
        "horizon": HORIZON,
        "thresholds": [0.3, 0.1],
        "group": people.X["noise"].to_numpy()[rows] > 0,
    }
    return function(**{key: known[key] for key in wanted if key in known}, **options)


def numbers(result, intervals=True):
    """Flatten any metric's result."""
    if isinstance(result, metrics.Censoring):
        return result.followed(TIMES)[0]
    if isinstance(result, metrics.Score):
        result = result.interval()
    if not intervals and isinstance(result, metrics.Estimate):
        return np.array([result.value])
    if not intervals and hasattr(result, "mean_error"):
        result = result.observed[5:25], result.mean_error
    if isinstance(result, tuple | list):
        return np.concatenate([numbers(part, intervals) for part in result])
    return np.atleast_1d(result)


@pytest.fixture(scope="module")
def people():
    return cohort(1_500, "older", death=0.06)


@pytest.fixture(scope="module")
def counts(people):
    return np.random.default_rng(0).integers(1, 4, 1_500) + 4 * (people.risk < 0.2)


@pytest.mark.parametrize("name", sorted(set(METRICS) - {"log_rank"}))  # whose p is no estimate
def test_whole_weights_give_the_value_of_repeated_rows(name, people, counts):
    rows = np.repeat(np.arange(len(counts)), counts)
    repeated = numbers(call(name, people, rows), intervals=False)
    found = numbers(call(name, people, slice(None), sample_weight=counts), intervals=False)
    if name == "censoring_weights":
        repeated = np.bincount(rows, repeated) / counts.mean()
    close = {"rel": 1e-7, "abs": NEARLY.get(name, 1e-12)}
    assert found == pytest.approx(repeated, **close)
    assert found != pytest.approx(numbers(call(name, people, slice(None)), False), **close)


@pytest.mark.parametrize("name", METRICS)
def test_only_the_ratios_of_weights_matter(name, people, counts):
    def with_weights(weights):
        return numbers(call(name, people, slice(None), sample_weight=weights))

    assert with_weights(counts * 1e6) == pytest.approx(with_weights(counts / 1e6), rel=1e-8)
    assert np.array_equal(with_weights(np.full(len(counts), 7)), with_weights(None))
    with pytest.raises(ValueError, match="sample_weight must be a number above 0"):
        with_weights(counts - 1)


@pytest.fixture(scope="module")
def censoring(people, counts):
    fitted = call("fit_censoring", people, slice(None), X=people.X, sample_weight=counts)
    assert fitted.conditional
    return fitted


@pytest.mark.parametrize("name", WITH_CENSORING)
def test_a_fitted_censoring_applies_its_weights_once(name, people, counts, censoring):
    rows = np.flatnonzero(people.X["age"] > -1)[::-1]

    def given(censoring, weights):
        options = {"censoring_covariates": censoring, "sample_weight": weights}
        return numbers(call(name, people, rows, **options))

    carried = given(censoring[rows], None)
    assert np.array_equal(given(censoring[rows], np.float32(counts[rows] / 3)), carried)
    for other in (counts[rows][::-1], np.ones(len(rows))):
        with pytest.raises(ValueError, match="fitted with other weights"):
            given(censoring[rows], other)
    with pytest.raises(ValueError, match="fitted without weights"):
        given(call("fit_censoring", people, rows), counts[rows])


@pytest.mark.parametrize("name", sorted(set(WITH_CENSORING) - {"censoring_weights"}))
def test_weights_under_conditional_censoring_are_repeated_rows(
    name, people, counts, censoring, monkeypatch
):
    monkeypatch.setattr("misscvae_lite.metrics.horizon._BLOCKS", 10_000)  # so that C is exact
    rows = np.repeat(np.arange(len(counts)), counts)
    copies = dataclasses.replace(censoring[rows], sample_weight=None)
    found, repeated = (
        numbers(call(name, people, kept, censoring_covariates=fitted), intervals=False)
        for kept, fitted in [(slice(None), censoring), (rows, copies)]
    )
    assert found == pytest.approx(repeated, abs=NEARLY.get(name, 1e-6))


def test_two_cases_on_one_day_count_by_the_product_of_their_weights():
    survival = np.array([[0.2], [0.4], [0.3]])
    found = metrics.concordance_td(survival, [1], [1, 1, 2], [1, 1, 0], sample_weight=[2, 3, 5])
    tied = 2 * (2 * 3)  # once in each order, and each half right
    assert found == pytest.approx((2 * 5 + tied / 2) / (2 * 5 + 3 * 5 + tied))


def cases_and_a_tenth(people, seed):
    weight = np.where(people.y[1] == 1, 1, 10)
    rows = np.flatnonzero(np.random.default_rng([seed, 1]).random(len(weight)) < 1 / weight)
    return rows, weight[rows]


def estimates(people, rows, weight):
    y, risk = [values[rows] for values in people.y], people.risk[rows]
    worse = risk ** np.exp(0.3 * people.X["noise"].to_numpy()[rows])
    given = {"censoring_covariates": metrics.fit_censoring(*y, sample_weight=weight)}
    found = [*metrics.calibration(risk, *y, HORIZON, **given)]
    found[1] = metrics.event_rate(*y, sample_weight=weight)
    for score in [*AT_HORIZON, metrics.royston_d]:
        first, second = (score(risks, *y, HORIZON, **given) for risks in (risk, worse))
        found += [first.interval(), (first - second).interval()]
    (first,), (second,) = (
        metrics.net_benefit_scores(risks, *y, HORIZON, [0.2], **given) for risks in (risk, worse)
    )
    return np.array([*found, first.interval(), (first - second).interval()])


def test_every_case_and_a_tenth_of_the_rest_give_the_populations_values():
    truth = estimates(cohort(200_000, seed=1_000, frailty=0.3), slice(None), None)[:, 0]
    samples = [cohort(4_000, seed=seed, frailty=0.3) for seed in range(200)]
    found = [estimates(each, *cases_and_a_tenth(each, seed)) for seed, each in enumerate(samples)]
    value, low, high = np.transpose(found, (2, 0, 1))
    assert (np.abs(value.mean(axis=0) - truth) < 0.4 * value.std(axis=0)).all()
    covered = ((low < truth) & (truth < high)).mean(axis=0)
    assert covered.min() > 0.9
    assert 0.935 < covered.mean() < 0.97


@pytest.mark.parametrize("loss", ["older", "late entry"])
def test_a_sample_learns_the_whole_cohorts_censoring(loss):
    people = cohort(30_000, loss, frailty=0.3)
    rows, weight = cases_and_a_tenth(people, 0)
    y = [values[rows] for values in people.y]
    censoring = metrics.fit_censoring(*y, people.X.iloc[rows], HORIZON, sample_weight=weight)
    found = metrics.observed_risk(*y, HORIZON, censoring_covariates=censoring).value
    assert censoring.conditional
    assert found == pytest.approx(metrics.aalen_johansen(*people.uncensored, HORIZON)[0], rel=0.08)
    scored = np.average(censoring.observable(HORIZON), weights=weight)
    assert scored == pytest.approx(0.5 if loss == "late entry" else 1, abs=0.04)


def test_unequal_weights_are_no_evidence_that_censoring_depends_on_predictors():
    conditional = 0
    for seed in range(20):
        people = cohort(1_000, seed=seed)
        weight = np.random.default_rng([seed, 1]).lognormal(0, 1.3, 1_000)
        conditional += metrics.fit_censoring(*people.y, people.X, sample_weight=weight).conditional
    assert conditional <= 1


def test_log_rank_keeps_its_size_in_a_group_with_few_events():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(300):
        time, weight = rng.exponential(10, 500), rng.choice([1, 4], 500)
        p = metrics.log_rank(time.clip(max=1), time < 1, np.arange(500) < 15, sample_weight=weight)
        rejected.append(p < 0.05)
    assert np.mean(rejected) < 0.08


def test_rate_without_events_has_the_limit_of_the_effective_follow_up():
    found = metrics.event_rate([2, 2, 2], [0, 0, 0], sample_weight=[1, 1, 4])
    assert found == pytest.approx((0, 0, -np.log(0.025) / (2 * 6**2 / 18)))
