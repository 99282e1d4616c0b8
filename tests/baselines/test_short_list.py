"""The short list: on known truth, and against lifelines' likelihood ratios."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from misscvae_lite.baselines import ridge_cox, short_list

TRUE = {"age", "sodium", "troponin", "ward"}


def outcomes(log_hazard, rng, end=0.5):
    t = rng.exponential(np.exp(-np.asarray(log_hazard)))
    return pd.DataFrame({"duration": t.clip(max=end), "event": 1 * (t < end)})


@cache
def cohort(seed=0, n=3000):
    """Sodium has a U shape, and troponin matters only by being measured."""
    rng = np.random.default_rng(seed)
    age, sodium, troponin, noise = rng.normal(size=(4, n))
    is_tested, ward = rng.random(n) < 0.3, rng.choice(list("abc"), n)
    X = pd.DataFrame(
        {
            "postcode": rng.choice([f"area {k}" for k in range(30)], n),
            "noise": np.where(rng.random(n) < 0.5, noise, np.nan),
            "age_by_xray": age + 0.15 * rng.normal(size=n),
            "flag": 1.0 * (rng.random(n) < 0.2),
            "country": "England",
            "ward": ward,
            "troponin": np.where(is_tested, troponin, np.nan),
            "sodium": sodium,
            "age": age,
        }
    )
    log_hazard = age + 0.5 * np.abs(sodium) + 0.6 * is_tested + 0.5 * (ward == "b") - 1
    return X, outcomes(log_hazard, rng)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_each_kind_of_effect_and_passes_over_repeats_and_noise(seed):
    names = short_list(*cohort(seed), 20)
    assert names[0] == "age" and set(names[:4]) == TRUE
    assert names.index("postcode") > max(names.index("flag"), names.index("noise"))
    assert len(names) == 8 and "country" not in names


def test_a_predictor_in_other_units_comes_after_even_noise():
    X, y = cohort()
    X = X[["age", "noise", "postcode"]].assign(months=12 * X["age"])
    assert short_list(X, y, 4, keep=["age"]) == ["age", "noise", "postcode", "months"]


def test_a_shorter_list_starts_a_longer_whatever_the_order_of_the_columns():
    X, y = cohort()
    longest = short_list(X, y, 8)
    for at_most in (1, 3, 6):
        assert short_list(X[X.columns[::-1]], y, at_most) == longest[:at_most]


def test_kept_predictors_come_first_and_the_rest_are_judged_beside_them():
    X, y = cohort()
    names = short_list(X, y, 6, keep=["Noise", "Age by xray", "country", "noise"])
    assert names[:3] == ["noise", "age_by_xray", "country"]
    assert set(names[3:]) == TRUE - {"age"}
    assert short_list(X, y, 2, keep="flag") == ["flag", "age"]


@pytest.mark.parametrize(
    ("at_most", "keep", "message"),
    [
        (1, ["age", "ward"], "at_most is 1, but 2 predictors are to be kept: age and ward"),
        (3, ["sodum"], "no column 'sodum'. Did you mean 'sodium'"),
        *[(bad, [], "at_most must be a whole number") for bad in (0, 2.5, True, "3", None)],
    ],
)
def test_a_list_that_cannot_be_made_stops(at_most, keep, message):
    with pytest.raises(ValueError, match=message):
        short_list(*cohort(), at_most, keep)


def test_it_has_the_checks_of_a_fit():
    X, y = cohort()
    with pytest.raises(ValueError, match="'leak'"):
        short_list(X.assign(leak=y["event"]), y, 3)


def test_the_order_is_that_of_lifelines_likelihood_ratios():
    rng, n = np.random.default_rng(1), 1200
    shared = rng.normal(size=(n, 1))
    X = pd.DataFrame(1.0 * (shared + rng.normal(size=(n, 5)) > 0.5), columns=list("abcde"))
    X["rare"] = 1.0 * (np.arange(n) < 8)  # which a score test alone would put first
    X["level"] = rng.choice(list("pqrs"), n)
    y = outcomes(X.iloc[:, :6] @ [0.1, 0.7, 0.3, 0, 0.5, 4.5] + 0.4 * (X["level"] == "q") - 1, rng)

    def aic(names):
        terms = pd.get_dummies(X[names], drop_first=True, dtype=float)
        fitted = CoxPHFitter().fit(
            terms.join(y), "duration", "event", fit_options={"step_size": 0.5}
        )
        return fitted.AIC_partial_

    theirs = []
    for _ in X:
        theirs.append(min(X.columns.difference(theirs), key=lambda name: aic([*theirs, name])))
    assert short_list(X, y, 7) == theirs and theirs[0] != "rare"


def test_a_predictor_of_the_competing_event_is_not_one_of_the_outcome():
    rng = np.random.default_rng(2)
    X = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["other", "own"])
    ends = rng.exponential(np.exp(-X * [1.5, 0.3]))
    y = pd.DataFrame({"duration": ends.min(1), "event": 2 - ends.argmin(1)})
    y.loc[::10, "event"] = 0
    assert short_list(X, y, 1) == ["own"]


def test_weights_undo_a_sample_that_depends_on_a_predictor_and_the_outcome():
    rng, n = np.random.default_rng(3), 12_000
    X = pd.DataFrame({"urban": 1.0 * (rng.random(n) < 0.5), "x": rng.normal(size=n)})
    y = outcomes(0.4 * X["x"] - 2, rng)
    weight = np.where((y["event"] == 0) & (X["urban"] == 1), 10, 1)
    kept = rng.random(n) < 1 / weight
    assert short_list(X[kept], y[kept], 1) == ["urban"]
    assert short_list(X[kept], y[kept], 1, sample_weight=weight[kept]) == ["x"]


def test_noise_in_the_heavy_rows_buys_a_category_no_place():
    """Heavy rows vary far more than the likelihood knows, once it has a strong predictor."""
    rng, n = np.random.default_rng(4), 20_000
    X = pd.DataFrame({"age": rng.normal(size=n), "flag": 1.0 * (rng.random(n) < 0.5)})
    X["postcode"] = rng.choice([f"area {k}" for k in range(30)], n)
    y = outcomes(1.5 * X["age"] - 4, rng)
    weight = np.where(y["event"] == 0, 60, 1)
    kept = rng.random(n) < 1 / weight
    assert short_list(X[kept], y[kept], 2, sample_weight=weight[kept]) == ["age", "flag"]


def test_a_sample_of_a_long_table_finds_the_same_predictors(monkeypatch):
    monkeypatch.setattr(ridge_cox, "MAX_ROWS", 2000)
    assert set(short_list(*cohort(n=8000), 4)) == TRUE
