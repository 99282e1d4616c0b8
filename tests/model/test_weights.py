"""Sampling weights and copies: a model of the population, with the sample's own precision."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import KaplanMeierFitter

from misscvae_lite import Meaning, MissCVAE
from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.profile import Profile, Summary
from misscvae_lite.data.weighted_summaries import banded_by_weight
from misscvae_lite.model import JointMissCVAE, PaperMissCVAE
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.evidence import Prior, maximise
from misscvae_lite.model.factor_em import sampled_rows
from misscvae_lite.model.intervals import log_log
from misscvae_lite.model.knots import N_INTERVALS, event_knots
from misscvae_lite.model.poisson import Chunks, Poisson
from misscvae_lite.model.records import Records
from misscvae_lite.model.sandwich import robust
from misscvae_lite.model.targets import undo_rounding
from misscvae_lite.simulation import Simulator
from misscvae_lite.simulation.floor import best_survival

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def population(n, seed=0, hazard=1 / 70):
    """People, their outcomes, and their true risks by time 5. The ill have the test more often."""
    rng = np.random.default_rng(seed)
    age, is_ill = rng.uniform(-1.7, 1.7, n), rng.random(n) < 0.2
    marker = (0.6 * age + rng.uniform(-1, 1, n)).round(2)
    X = pd.DataFrame({"age": 60 + 10 * age, "ill": 1 * is_ill, "marker": marker})
    X["marker"] = X["marker"].where(rng.random(n) < np.where(is_ill, 0.9, 0.25))
    rate = hazard * np.exp(0.7 * age + 1.3 * is_ill - 0.3)
    death, censoring = rng.exponential(1 / rate), rng.uniform(4, 10, n)
    y = pd.DataFrame({"duration": np.minimum(death, censoring), "event": 1 * (death < censoring)})
    return X, y, 1 - np.exp(-5 * rate)


def case_cohort(X, y, seed=0):
    """Every case, and a tenth of the rest."""
    kept = (y["event"] == 1) | (np.random.default_rng([seed, 1]).random(len(y)) < 0.1)
    return X[kept], y[kept], 10 - 9 * y["event"][kept]


def risks(model, X):
    return model.predict_cumulative_incidence(X, [5])[:, 0]


@pytest.fixture(scope="module")
def everyone():
    return population(12_000)


@pytest.fixture(scope="module")
def sample(everyone):
    return case_cohort(*everyone[:2])


@pytest.fixture(scope="module")
def weighted(sample):
    X, y, weights = sample
    return MissCVAE(verbose=False).fit(X, y, sample_weight=weights)


@pytest.fixture
def small():
    return case_cohort(*population(2000)[:2])


def cox():
    return make_method("cox")


def test_the_default_predicts_the_population_without_a_warning(weighted, everyone):
    X, _, truth = everyone
    found = risks(weighted, X)
    assert found.mean() == pytest.approx(truth.mean(), rel=0.08)
    assert np.abs(found - truth).mean() < 0.15 * truth.mean()


def test_the_profile_and_the_encoding_describe_the_population(weighted, everyone, sample):
    X, summaries = everyone[0], weighted.profile_.predictors
    assert summaries["age"].mean == pytest.approx(X["age"].mean(), abs=0.6)
    assert summaries["age"].median == pytest.approx(X["age"].median(), abs=1)
    assert summaries["ill"].shares["1"] == pytest.approx(0.2, abs=0.025)
    assert weighted.profile_.people == round(len(sample[0]), -1)
    assert weighted.columns_.encode(X).x[:, :2].mean(0).abs().max() < 0.08
    assert float(weighted.factors_.usual_mask) == pytest.approx(
        X["marker"].notna().mean(), abs=0.03
    )
    assert weighted.testing_habits(X).empty and weighted.testing_habits(*sample[::2]).empty
    assert list(weighted.testing_habits(sample[0][sample[2] == 1]).index) == ["marker"]


def test_with_nothing_known_the_risk_is_the_populations(weighted, everyone):
    X, _, truth = everyone
    blank = pd.DataFrame(np.nan, [0], X.columns)
    assert risks(weighted.unknown_if_blank(), blank) == pytest.approx(truth.mean(), rel=0.1)


@pytest.mark.parametrize(
    "model",
    [
        PaperMissCVAE(verbose=False),
        JointMissCVAE(n_networks=1, verbose=False),
        MissCVAE(head="piecewise", n_networks=1, verbose=False),
    ],
    ids=["paper", "joint", "piecewise"],
)
def test_networks_learn_the_populations_risk(model):
    X, y, truth = population(4000)
    X_sample, y_sample, weights = case_cohort(X, y)
    model.fit(X_sample, y_sample, sample_weight=weights)
    assert risks(model, X).mean() == pytest.approx(truth.mean(), rel=0.25)  # unweighted, it is 5x


def test_an_update_moves_to_the_sites_population(weighted):
    X, y, truth = population(6000, seed=1, hazard=1 / 35)
    X_sample, y_sample, weights = case_cohort(X, y)
    updated = weighted.update(X_sample, y_sample, sample_weight=weights)
    assert risks(updated, X).mean() == pytest.approx(truth.mean(), rel=0.1)
    assert updated.changes_[0].profile.predictors["age"].mean == pytest.approx(60, abs=1)
    with pytest.raises(ValueError, match="change places"):
        swapped = y_sample.assign(event=1 - y_sample["event"])
        weighted.update(X_sample, swapped, sample_weight=np.minimum(weights, 1.2))


def test_a_sample_that_favours_the_tested_is_no_reason_to_adapt():
    simulator = Simulator()
    training, X = simulator.sample(2000, seed=0), simulator.sample(4000, seed=1).X
    model = MissCVAE(head="piecewise", n_networks=1, verbose=False).fit(training.X, training.y)
    n_tests = X.notna().sum(axis=1)
    weights = pd.Series(np.where(n_tests > n_tests.median(), 1, 5))
    kept = np.random.default_rng(0).random(len(X)) < 1 / weights
    assert model.testing_habits(X[kept]).size and model.testing_habits(X[kept], weights[kept]).empty
    assert not model.adapt(X[kept], sample_weight=weights[kept]).adaptation_.adapted


def test_the_score_is_that_of_repeated_rows(weighted, small):
    X, y, weights = small
    repeated = X.index.repeat(weights)
    expected = weighted.score(X.loc[repeated], y.loc[repeated])
    assert weighted.score(X, y, weights) == pytest.approx(expected)


def test_intervals_have_the_samples_precision_whatever_the_weights_sum_to(weighted, everyone):
    """Sampling the rest adds about as much variance again. Kish's number would add far more."""
    X, y, _ = everyone
    full = MissCVAE(verbose=False).fit(X, y)
    widths = []
    for model in (weighted, full):
        low, high = log_log(torch.tensor(np.array(model.predict_interval(X[:200], [5]))))
        widths.append(float((high - low).mean()))
    assert 1.15 < widths[0] / widths[1] < 2


def test_the_sandwich_is_the_spread_of_repeated_samples():
    estimates, errors = [], []
    for seed in range(60):
        X, y, weights = case_cohort(*population(3000, seed)[:2], seed)
        z = torch.tensor(((X[["age"]] - 60) / 10).to_numpy()).float()
        t, died = torch.tensor(y["duration"].to_numpy()).float() / 10, torch.tensor([*y["event"]])
        weight, rates = torch.tensor(weights.to_numpy()).float(), torch.full([N_INTERVALS], 0.15)
        rows = Chunks(z, t, died > 0, event_knots(t, died), rates, weight)
        likelihood = Poisson(rows, lambda z: [z], torch.ones(1, N_INTERVALS))
        prior = Prior(torch.tensor([0]), torch.tensor([0]), torch.ones(1))
        fitted = maximise(likelihood, prior, torch.zeros(1 + N_INTERVALS).double())
        estimates.append(float(fitted.weights[0]))
        each = fitted, robust(fitted, likelihood, prior, weight)
        errors.append([float(own.errors()[:, 0].std()) for own in each])
    naive, sandwich = np.mean(errors, axis=0) / np.std(estimates, ddof=1)
    assert naive < 0.8 and sandwich == pytest.approx(1, abs=0.2)


def test_only_ratios_matter_and_equal_weights_are_none(small, fit):
    X, y, weights = small

    def fitted(own):
        return MissCVAE(verbose=False).fit(X, y, sample_weight=own)

    np.testing.assert_allclose(risks(fitted(1024 * weights), X), risks(fitted(weights), X))
    equal = fitted(np.full(len(X), 7))
    np.testing.assert_array_equal(risks(equal, X), risks(fit(X, y), X))
    assert equal.meaning_.weight is None


def test_undoing_the_rounding_keeps_the_weighted_hazard_constant_within_a_visit():
    rng = np.random.default_rng(0)
    death = rng.exponential(10, 40_000)
    duration, event = np.ceil(death).clip(max=2), 1 * (death < 2)
    kept = (event == 1) | (rng.random(len(event)) < 0.02)
    duration, event, weights = duration[kept], event[kept], np.where(event[kept], 1, 50.0)
    curve = KaplanMeierFitter().fit(undo_rounding(duration, event, weights), event, weights=weights)
    half, whole = curve.survival_function_at_times([0.5, 1])
    assert half**2 == pytest.approx(whole, abs=2e-4)


def test_a_jump_that_only_the_weights_show_gets_a_knot():
    t = torch.linspace(0.001, 1, 600)
    event, weight = torch.ones(600).long(), torch.where(t < 0.0625, 12.0, 1.0)
    distance = [(event_knots(t, event, own) - 0.0625).abs().min() for own in (weight, None)]
    assert distance[0] < 0.002 < 0.01 < distance[1]


def test_the_factor_models_sample_stands_for_everyone_and_keeps_the_heavy_rows():
    weight = torch.where(torch.arange(60_000) < 600, 100.0, 1.0)
    x = torch.zeros(60_000, 1000)[:1].expand(60_000, -1)
    rows, own = sampled_rows(Records(x, x, x, weight, weight, weight))
    assert len(rows) == 5000 and (rows < 600).sum() == 600
    assert own[rows < 600].sum() / own.sum() == pytest.approx(0.5, abs=0.02)


# What is given, and what is refused ---------------------------------------------------------------


def test_a_named_column_gives_the_weights_and_is_no_predictor(small, tmp_path):
    X, y, weights = small
    table, meaning = X.assign(Survey_W=weights), Meaning(weight="survey w")
    cox().fit(table, y, meaning=meaning).save(tmp_path)
    model, passed = load_model(tmp_path), cox().fit(X, y.assign(w=weights), sample_weight=weights)
    assert (model.meaning_.weight, passed.meaning_.weight) == ("Survey_W", "sample_weight")
    assert list(model.feature_names_in_) == list(X)
    for rows in (table, X):
        np.testing.assert_allclose(risks(model, rows), risks(passed, X))
    assert model.score(table, y) == pytest.approx(passed.score(X, y, weights))
    with pytest.raises(ValueError, match="differs from the weights in column 'Survey_W'"):
        cox().fit(table, y, meaning=meaning, sample_weight=weights**2)
    with pytest.raises(ValueError, match="which X lacks"):
        cox().fit(X, y, meaning=meaning)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda X, y, w: {"y": y, "sample_weight": w[::-1]}, r"sample_weight.loc\[X.index\]"),
        (lambda X, y, w: {"y": y, "sample_weight": w - 1}, "above 0"),
        (lambda X, y, w: {"y": y, "sample_weight": np.r_[1e4, w[1:]]}, "trim the largest"),
        (lambda X, y, w: {"y": y.assign(wt=w)}, "'wt'.*sample_weight="),
        (lambda X, y, w: {"y": y.assign(entry=1), "sample_weight": w}, "time since entry"),
        (lambda X, y, w: {"y": y, "sample_weight": w, "validation": (X, y)}, r"\(X, y, weights\)"),
        (lambda X, y, w: {"y": y, "validation": (X, y)}, "copies of training rows"),
    ],
)
def test_what_would_give_wrong_risks_stops_with_its_remedy(small, arguments, message):
    with pytest.raises(ValueError, match=message):
        cox().fit(small[0], **arguments(*small))


class Recorder(SurvivalEstimator):
    """It keeps what a fit is handed."""

    def __init__(self, takes_weights=True, random_state=0):
        self.takes_weights, self.random_state = takes_weights, random_state

    @property
    def _takes_weights(self):
        return self.takes_weights

    def _fit(self, records, folds, seed):
        self.records_, self.folds_ = records, folds

    def _incidence(self, records, times):
        raise NotImplementedError

    def crosses_a_split(self):
        t = self.records_.t
        return any(torch.isin(t[k], t[self.folds_.training(k)]).any() for k in self.folds_.held_out)


def test_validation_rows_keep_their_own_weights(small):
    X, y, weights = small
    others = case_cohort(*population(2000, seed=1)[:2])
    weight = Recorder().fit(X, y, others, sample_weight=weights).records_.weight[len(X) :]
    np.testing.assert_allclose(weight / weight.min(), others[2], rtol=1e-5)


# Copies -------------------------------------------------------------------------------------------


@pytest.fixture
def bootstrap():
    X, y, _ = population(500, hazard=0.1)
    X = X.assign(id=X.index).sample(frac=1, replace=True, random_state=0)
    return X, y.loc[X.index]


@pytest.mark.parametrize("takes_weights", [True, False])
def test_copies_count_as_often_as_they_came_and_cross_no_split(bootstrap, takes_weights):
    X, y = bootstrap
    model = Recorder(takes_weights).fit(X, y, meaning=Meaning(id="id"))
    assert model.n_copies_ == X.duplicated().sum() and not model.crosses_a_split()
    assert model.meaning_.weight is None and (model.records_.weight is None) != takes_weights
    mean_time = np.average(model.records_.t, weights=model.records_.weight) * model.max_time_
    assert mean_time == pytest.approx(y["duration"].mean())


def test_a_method_without_weights_says_which_have_them(small):
    with pytest.raises(ValueError, match="cannot take sampling weights. MissCVAE"):
        Recorder(takes_weights=False).fit(*small[:2], sample_weight=small[2])


def test_validation_rows_that_copy_training_rows_are_dropped(bootstrap):
    X, y = bootstrap[0].drop(columns="id"), bootstrap[1]
    model = Recorder().fit(X[:350], y[:350], validation=(X[350:], y[350:]))
    assert not model.crosses_a_split()
    assert len(model.folds_.held_out[0]) == len(set(X.index[350:]) - set(X.index[:350]))


def test_a_bootstrap_sample_is_about_as_good_as_its_different_people():
    simulator = Simulator()
    cohort, test = simulator.sample(3000, seed=5), simulator.sample(400, seed=6)
    best = best_survival(simulator, test.standardised, [5])
    copies = cohort.X.sample(frac=1, replace=True, random_state=0).index
    errors = []
    for rows in (copies, copies.unique()):
        model = MissCVAE(verbose=False).fit(cohort.X.loc[rows], cohort.y.loc[rows])
        found = 1 - model.predict_table(test.X, [5])[["risk_5"]].to_numpy()
        errors.append(np.sqrt(np.mean((found - best) ** 2)))
    assert errors[0] < min(0.05, 1.4 * errors[1])


def test_small_groups_count_different_people_in_a_fit_and_an_update():
    X, y, _ = population(600, hazard=0.1)
    X["rare"] = 1 * (X.index < 2)
    rows = np.r_[X.index, X.index[:300], [0, 1] * 5]
    model = cox().fit(X.loc[rows], y.loc[rows])
    assert model.pooled_.to_numpy().tolist() == [["rare", 1, 2, 0]]
    X, y = X.assign(rare=0), y.assign(event=y["event"] * (y["event"].cumsum() <= 3))
    y["duration"] /= 80  # so that few events are expected
    few = np.r_[np.flatnonzero(y["event"]).repeat(3), 100:500, 100:400]
    with pytest.raises(ValueError, match="at least 5 events, and there are 3"):
        model.update(X.loc[few], y.loc[few])


# What a saved model tells -------------------------------------------------------------------------


def test_a_pooled_group_leaves_no_trace_however_much_it_weighs(small, tmp_path):
    X, y, weights = small

    def saved(n_people):
        rare = X.index.isin(weights.index[weights == 10][:n_people])
        cox().fit(X.assign(rare=1 * rare), y, sample_weight=weights).save(tmp_path)
        return json.loads((tmp_path / "model.json").read_text())

    assert saved(0) == saved(4) != saved(5)


def test_a_share_does_not_tell_how_many_cases_a_group_has():
    flag, shares = pd.Series(1.0 * (np.arange(1000) < 8)), set()
    for n_cases in (2, 3):
        weights = np.r_[np.ones(n_cases), np.full(500, 10), np.ones(500 - n_cases)]
        shares.add(Profile.of(flag.to_frame("flag"), 5, weights).predictors["flag"].shares["1"])
    assert len(shares) == 1


def test_one_heavy_person_does_not_set_a_tests_summary():
    values = pd.Series(np.r_[np.linspace(1, 9, 30), np.full(970, np.nan)])
    weights = np.r_[150.0, np.ones(999)]
    summary = Summary.of(values, 5, weights / weights.mean())
    assert summary.mean == 5 and summary.median == pytest.approx(5, abs=0.3)


def test_a_cell_of_few_people_is_hidden_even_if_it_is_heavy():
    def both(n_people):
        row = np.arange(1000)
        has = np.array([row < 100, (row >= 100 - n_people) & (row < 200 - n_people)], dtype=float)
        weights = np.where(row < 200, 4.0, 0.25)
        tables = (
            (own @ has.T, own.sum(1)[:, None].repeat(2, 1), 1000) for own in (has, has * weights)
        )
        return banded_by_weight(*tables, threshold=5)[0, 1]

    assert both(0) == both(2) == both(4) < both(5)


def test_tests_go_together_by_the_populations_shares():
    row = np.arange(1000)
    X = pd.DataFrame({"a": np.where(row < 390, row, np.nan), "b": np.where(row < 400, row, np.nan)})
    weights = np.where((row >= 390) & (row < 400), 0.1, 1)  # those with only `b` stand for few

    def companions(own):
        return Blanks.learn(X, Profile.of(X, 5, own), 5, own).companions

    assert "a" not in companions(None) and companions(weights / weights.mean())["a"] == ["b"]
