"""Weights given the predictors, against what the same people score without censoring."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import metrics
from misscvae_lite.metrics import censoring_model
from tests.metrics.cohorts import AT_HORIZON, HORIZON, TIMES, cohort


def scores(people, y, covariates=None):
    given = {"censoring_covariates": covariates}
    at_horizon, over_time = (people.risk, *y, HORIZON), (people.incidence, TIMES, *y)
    calibration = metrics.calibration(*at_horizon, **given)
    return {
        "ibs": metrics.integrated_brier_score_competing(*over_time, **given),
        "inbll": metrics.integrated_nbll_competing(*over_time, **given),
        "concordance": metrics.concordance_td_competing(*over_time, **given),
        "brier": metrics.brier_at(*at_horizon, **given).value,
        "auc": metrics.auc_at(*at_horizon, **given).value,
        "c": metrics.c_index(*at_horizon, **given).value,
        "ratio": calibration.ratio.value,
        "slope": calibration.slope.value,
        "benefit": metrics.net_benefit(*at_horizon, [0.15], **given)[0],
    }


@pytest.mark.parametrize(("loss", "n"), [("older", 60_000), ("untested", 30_000)])
def test_true_risks_score_as_they_would_without_censoring(loss, n):
    people = cohort(n, loss)
    truth = scores(people, people.uncensored, people.X)
    censoring = metrics.fit_censoring(*people.y, people.X, HORIZON)
    assert scores(people, people.y, censoring) == pytest.approx(truth, rel=0.03)
    assert metrics.brier_at(people.risk, *people.y, HORIZON).value < 0.96 * truth["brier"]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_categories_predict_censoring(dtype):
    people = cohort(10_000, "category")
    X = people.X.astype({"home": dtype}).assign(blank=np.nan, flag=True)
    truth = metrics.observed_risk(*people.uncensored, HORIZON).value
    weighted = metrics.observed_risk(*people.y, HORIZON, censoring_covariates=X).value
    assert weighted == pytest.approx(truth, rel=0.03)
    assert metrics.observed_risk(*people.y, HORIZON).value < 0.95 * truth


@pytest.mark.parametrize("loss", ["older", "untested", "category"])
def test_a_model_learned_from_a_sample_weighs_everyone(loss, monkeypatch):
    monkeypatch.setattr(censoring_model, "_MOST_SAMPLED", 8_000)
    people = cohort(50_000, loss)
    by_time = np.argsort(people.y[0])  # so that the first rows would be no fair sample
    y, X = [values[by_time] for values in people.y], people.X.iloc[by_time]
    truth = metrics.observed_risk(*people.uncensored, HORIZON).value
    weighted = metrics.observed_risk(*y, HORIZON, censoring_covariates=X).value
    assert weighted == pytest.approx(truth, rel=0.025)
    assert metrics.observed_risk(*y, HORIZON).value < 0.96 * truth


def test_people_who_cannot_be_followed_are_left_out_and_cannot_be_gamed():
    people = cohort(6_000, "late entry")
    late = people.X["new_test"].notna().to_numpy()
    censoring = metrics.fit_censoring(*people.y, people.X, HORIZON)
    assert np.mean(censoring.observable(HORIZON) == ~late) > 0.995
    assert censoring.observable(1.5).all()

    def brier(risk, covariates):
        return metrics.brier_at(risk, *people.y, HORIZON, censoring_covariates=covariates).value

    tripled = np.minimum(np.where(late, 3, 1) * people.risk, 1)
    assert brier(tripled, None) < 0.95 * brier(people.risk, None)
    assert brier(tripled, censoring) > 0.999 * brier(people.risk, censoring)
    early = metrics.brier_at(people.risk[~late], *(v[~late] for v in people.uncensored), HORIZON)
    assert brier(people.risk, censoring) == pytest.approx(early.value, rel=0.01)


def test_a_date_of_entry_says_who_can_be_followed():
    rng = np.random.default_rng(0)
    days_left = rng.integers(1, 3650, 5_000)
    entry = pd.DataFrame({"entry": pd.Timestamp("2020-01-01") - pd.to_timedelta(days_left, "D")})
    time = rng.exponential(6_000, 5_000)
    censoring = metrics.fit_censoring(np.minimum(time, days_left), time < days_left, entry, 1826)
    assert np.mean(censoring.observable(1826) == (days_left >= 1826)) > 0.95


@pytest.mark.parametrize("n", [5, 60, 150, 2_000])
def test_predictors_that_say_nothing_leave_kaplan_meier(n):
    people = cohort(n)
    horizon = np.median(people.y[0])
    weights = metrics.censoring_weights(*people.y, horizon, censoring_covariates=people.X)
    assert weights == pytest.approx(metrics.censoring_weights(*people.y, horizon))


def test_weights_are_stable_in_small_cohorts():
    for seed in range(10):
        people = cohort(250, "older", seed)
        weights = metrics.censoring_weights(*people.y, HORIZON, censoring_covariates=people.X)
        assert weights.mean() == pytest.approx(1, abs=0.1)
        assert weights.max() < 30


def test_a_fitted_model_stands_for_its_predictors_and_can_be_subset():
    people = cohort(2_000, "older")
    censoring = metrics.fit_censoring(*people.y, people.X, HORIZON)
    weights = metrics.censoring_weights(*people.y, HORIZON, censoring_covariates=people.X)
    old = people.X["age"] > 0
    part = [v[old] for v in people.y]
    kept = metrics.censoring_weights(*part, HORIZON, censoring_covariates=censoring[old])
    assert censoring.conditional
    assert kept == pytest.approx(weights[old])
    for wrong, message in [
        (censoring[::-1], "other outcomes"),
        (people.X[1:], "1999 rows"),
        (people.X.assign(years=people.y[0]), "the outcome itself, as 'years'"),
    ]:
        with pytest.raises(ValueError, match=message):
            metrics.censoring_weights(*people.y, HORIZON, censoring_covariates=wrong)


@pytest.mark.parametrize("last_day", [1826.25, 1826, 1825])
def test_the_last_day_of_follow_up_is_five_years(last_day):
    duration, event = [365, 730, last_day, last_day, last_day], [1, 1, 0, 0, 0]
    five, risk = 5 * 365.25, np.full(5, 0.4)
    assert metrics.brier_score(1 - risk[:, None], [five], duration, event) == pytest.approx([0.24])
    assert metrics.brier_at(risk, duration, event, five).value == pytest.approx(0.24)
    assert metrics.calibration(risk, duration, event, five).ratio.value == pytest.approx(1)
    assert metrics.follow_up_reaches(duration, event, five)
    assert not metrics.follow_up_reaches(duration, event, 1900)
    for score in AT_HORIZON:
        assert np.isnan(score(risk, duration, event, 1900).interval()).all()


def test_yearly_visits_score_as_without_censoring_despite_rounding_error():
    people = cohort(30_000)
    time, cause = np.ceil(people.uncensored[0]), people.uncensored[1]
    rng = np.random.default_rng(1)
    leaves, age = np.minimum(rng.geometric(0.2, len(time)), 5), rng.uniform(40, 80, len(time))
    y = (age + np.minimum(time, leaves)) - age, cause * (time <= leaves)
    curves, years = people.incidence[:, ::4], np.arange(6)
    assert metrics.integrated_brier_score_competing(curves, years, *y) == pytest.approx(
        metrics.integrated_brier_score_competing(curves, years, time, cause), rel=0.015
    )
    for score in (metrics.brier_at, metrics.auc_at, metrics.c_index):
        truth = score(people.risk, time, cause, 5).value
        assert score(people.risk, *y, 5).value == pytest.approx(truth, rel=0.015)


def test_a_blurred_date_of_entry_brings_no_huge_weights():
    people = cohort(10_000, "late entry")
    late = people.X["new_test"].notna()
    X = people.X.assign(new_test=late + np.random.default_rng(1).normal(0, 0.3, 10_000))
    weights = metrics.censoring_weights(*people.y, HORIZON, censoring_covariates=X)
    assert 3 < weights.max() < 12


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [1, 2, 30, 120, 700])
@pytest.mark.parametrize("events", [0, 1], ids=["no events", "events"])
def test_awkward_cohorts_give_a_number_or_nan(n, events):
    people = cohort(n, "older")
    duration, event = np.floor(people.y[0]), events * people.y[1]
    X = people.X.assign(
        count=pd.array(np.where(people.X["noise"] > 0, 1, None), dtype="Int64"),
        flag=pd.array(np.where(people.X["noise"] > 1, None, True), dtype="boolean"),
        seen=pd.date_range("2010", periods=n, tz="UTC").where(people.X["marker"] < 1),
        label=[f"patient {i}" for i in range(n)],
        huge=np.where(people.X["marker"] > 2, np.inf, 0),
    ).rename(columns={"noise": "age"})
    given = {"censoring_covariates": metrics.fit_censoring(duration, event, X)}
    for horizon in (0, 3, 1_000):
        arguments = (people.risk, duration, event, horizon)
        values = [f(*arguments, **given).interval().value for f in AT_HORIZON]
        values += [metrics.calibration(*arguments, **given).observed.value]
        values += [metrics.calibration_curve(*arguments, **given).mean_error]
        values += [*metrics.net_benefit(*arguments, [0.1], **given)]
        assert not np.isinf(values).any()
        if not metrics.follow_up_reaches(duration, event, horizon):
            assert np.isnan(values).all()
