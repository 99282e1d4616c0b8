"""What every method promises, and what is particular to each."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import NelsonAalenFitter
from sklearn.base import clone

from misscvae_lite import metrics
from misscvae_lite.baselines import (
    METHODS,
    NAMES,
    TABLE_2,
    Cox,
    make_method,
)
from misscvae_lite.baselines.imputation import IterativeImputer, outcomes, with_nan
from misscvae_lite.simulation import Simulator

SAMPLE = Simulator(competing=0.5).sample(700, seed=7)
X = SAMPLE.X[["age", "alcohol", "egfr", "crp"]].assign(sex=["f", "m"] * 350)
Y, TIMES = SAMPLE.y, np.linspace(0, 19, 40)
QUICK = {
    "mice": {"n_networks": 2},
    "mice_outcome": {"n_networks": 2},
    "survival_boost": {"n_iter": 15},
    **{name: {"n_networks": 1} for name in METHODS if name.endswith("_network")},
    **{name: {"n_imputations": 2} for name in ("mice_cox", "mice_spline_cox")},
}


@cache
def fitted(name):
    return clone(make_method(name).set_params(**QUICK.get(name, {}))).fit(X[:600], Y[:600])


@pytest.mark.parametrize("name", METHODS)
def test_curves_are_proper_and_add_up(name):
    model, new = fitted(name), X[600:].dropna()
    survival = model.predict_survival_function(new, TIMES)
    incidences = np.array([model.predict_cumulative_incidence(new, TIMES, k) for k in (1, 2)])
    assert (survival[:, 0] == 1).all() and (survival >= 0).all() and (survival[:, -1] < 0.99).all()
    assert (np.diff(survival) <= 0).all() and (np.diff(incidences) >= 0).all()
    # Survival is clipped at 0, so this fails if the incidences ever add up to more than 1.
    np.testing.assert_allclose(survival + incidences.sum(0), 1, atol=1e-9)
    assert np.corrcoef(survival[:, 20], new["age"])[0, 1] < -0.3


@pytest.mark.parametrize("name", METHODS)
def test_a_row_is_predicted_alike_whatever_comes_with_it(name):
    """So nothing is learned from other test rows, and no test outcome reaches an imputer."""
    model, new = fitted(name), X[600:]
    together = model.predict_survival_function(new.join(Y), TIMES)
    for row in range(6):
        alone = model.predict_survival_function(new[row : row + 1], TIMES[[30, 7]])
        np.testing.assert_array_equal(alone[0], together[row, [30, 7]])


def test_the_papers_methods_share_a_head_and_a_recipe():
    assert {(make_method(name).head, make_method(name).recipe) for name in TABLE_2} == {
        ("desurv", "plain")
    }


def test_mice_sees_the_outcome_in_training_only():
    model = fitted("mice_outcome")
    records = model.columns_.encode(X)
    known = records._replace(t=torch.tensor(Y["duration"] / 20), event=torch.tensor(Y["event"]))
    for training in (False, True):
        blind, told = (next(model.way_.tables(r, training)) for r in (records, known))
        assert torch.equal(blind, told) != training


def test_mice_draws_differ_and_have_the_spread_of_the_hidden_values():
    model, gaps = fitted("mice"), X["crp"].isna().to_numpy()
    records = model.columns_.encode(X)
    first, second = (t[gaps, 3].numpy() for t in model.way_.tables(records, training=True))
    assert np.corrcoef(first, second)[0, 1] < 0.5
    assert first.std() == pytest.approx(SAMPLE.complete["crp"][gaps].std(), rel=0.2)
    for table in model.way_.tables(records):  # a new patient gets the regressions, with no noise
        assert table[gaps, 3].std() < 0.7 * first.std()


def test_a_single_imputer_learns_from_the_training_rows_alone():
    model = make_method("mean").fit(X[:300], Y[:300], validation=(X[300:].assign(crp=3.0), Y[300:]))
    assert model.way_.learned["start"][3].item() == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("name", METHODS)
def test_validation_rows_choose_settings_and_teach_nothing(name):
    """They all die at once, or all outlive training. Learning from them would move every risk."""
    X_train, y_train, new = X[:500], Y[:500], X[600:].dropna()
    risks = []
    for duration, event in ((0.01, 1), (40.0, 0)):
        held_out = X[:500], pd.DataFrame({"duration": [duration] * 500, "event": event})
        model = make_method(name).set_params(**QUICK.get(name, {})).fit(X_train, y_train, held_out)
        assert model.max_time_ == y_train["duration"].max()
        assert model.profile_ == fitted_profile()
        risks.append(model.predict_cumulative_incidence(new, [0.5]).mean())
    assert max(risks) < 0.1  # half of everyone would have had the event by then


@cache
def fitted_profile():
    return Cox().fit(X[:500], Y[:500]).profile_


@pytest.mark.parametrize("name", ["misscvae", "misscvae_paper", "misscvae_joint", "cox", "mim"])
def test_the_one_score_is_the_likelihood_of_the_predicted_curves(name):
    model, new, y = fitted(name), X[600:], Y[600:]
    times = np.linspace(0, model.max_time_, 4001)
    curves = [model.predict_cumulative_incidence(new, times, cause) for cause in (1, 2)]
    loss = metrics.negative_log_likelihood_competing(curves, times, y["duration"], y["event"])
    per_unit = -loss - (y["event"] > 0).mean() * np.log(model.max_time_)
    assert model.score(new, y) == pytest.approx(per_unit, abs=0.005)
    assert model.recalibrated(0, 1).score(new, y) == pytest.approx(model.score(new, y), abs=1e-6)


def test_deletion_ignores_what_it_deletes():
    def moves(name, changed):
        model = fitted(name).trusting("crp")
        before, after = (model.predict_survival_function(t, [10]) for t in (X, changed))
        return not np.array_equal(before, after)

    values, mask = X.assign(crp=X["crp"] + 1), X.assign(crp=np.nan)
    assert [moves("cw", values), moves("cw", mask)] == [False, False]
    assert [moves("cw_mask", values), moves("cw_mask", mask)] == [False, True]


def test_rows_that_cannot_be_predicted_are_nan():
    def predicted(name):
        return ~np.isnan(fitted(name).predict_survival_function(X, [5])[:, 0])

    pattern = X.isna().apply(lambda row: "".join("01"[missing] for missing in row), axis=1)
    common = pattern.map(pattern[:600].value_counts()) >= 50
    assert 0 < common.mean() < 1
    np.testing.assert_array_equal(predicted("complete_cases"), X.notna().all(axis=1))
    np.testing.assert_array_equal(predicted("pattern_submodels"), common)


def test_the_imputers_outcome_is_lifelines_nelson_aalen_with_ties():
    t = np.ceil(Y["duration"].to_numpy())
    records = fitted("cox").columns_.encode(X)
    ours = outcomes(records._replace(t=torch.tensor(t), event=torch.tensor(Y["event"])), 2, len(t))
    theirs = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(t, Y["event"] == 2)
    np.testing.assert_allclose(ours[:, 1], theirs.predict(pd.Series(t)))


def test_stored_regressions_impute_as_scikit_learn_does():
    model = make_method("ri_cox").fit(X, Y)
    records = model.columns_.encode(X)
    theirs = IterativeImputer(max_iter=1, tol=1e9).fit_transform(with_nan(records))
    np.testing.assert_allclose(next(model.way_.tables(records)), theirs, atol=1e-10)


def test_mice_fills_new_rows_as_its_chains_do_without_their_noise():
    model = make_method("mice").set_params(n_networks=2).fit(X, Y)
    records = model.columns_.encode(X)
    for ours, chain in zip(model.way_.tables(records), model.way_.chains, strict=True):
        theirs = chain.set_params(sample_posterior=False).transform(with_nan(records))
        np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_sharing_submodels_learn_a_patterns_own_slope_and_predict_unseen_patterns():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["a", "b"])
    table.loc[::2, "b"] = np.nan
    hazard = np.exp(table["a"] * np.where(table["b"].isna(), -1, 1))
    y = pd.DataFrame({"duration": rng.exponential(1 / hazard), "event": 1})
    model = make_method("sharing_submodels").fit(table, y).trusting("a")
    new = pd.DataFrame({"a": [1, 1, np.nan], "b": [0, np.nan, 0]})
    survival = model.predict_survival_function(new, [0.5])[:, 0]
    np.testing.assert_allclose(survival, np.exp(-0.5 * np.exp([1, -1, 0])), atol=0.06)


def test_every_method_has_a_label():
    assert set(METHODS) <= set(NAMES) and len(set(NAMES.values())) == len(NAMES)
