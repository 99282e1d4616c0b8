"""The Cox models: against lifelines, on known truth, saved, adapted, and worked by hand."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from misscvae_lite.baselines import Cox, SplineCox, load_model, make_method, method_name, ridge_cox
from misscvae_lite.baselines.cox import rubins_rules
from misscvae_lite.baselines.cox_tables import CURVES, KNOTS
from misscvae_lite.baselines.imputation import IterativeImputer, with_nan
from misscvae_lite.baselines.partial_likelihood import PartialLikelihood
from misscvae_lite.baselines.ridge_cox import CoxModel
from misscvae_lite.baselines.ways import make_way
from misscvae_lite.metrics.splines import powers
from misscvae_lite.model.records import Records
from misscvae_lite.simulation import Simulator

pytestmark = pytest.mark.filterwarnings("ignore:Column")
SAMPLE = Simulator(competing=0.5, nonlinear=True).sample(1500, seed=7)
X = pd.DataFrame(
    {
        "age": 60 + 9 * SAMPLE.X["age"],
        "bmi": 27 + 4 * SAMPLE.X["bmi"],
        "crp": 3 * np.exp(SAMPLE.X["crp"]),
        "smoker": (SAMPLE.X["hb"] > 0).astype(float).where(SAMPLE.X["hb"].notna()),
        "group": ["a", "b", "b", "c", None] * 300,
        "ventilated": [1.0, np.nan, np.nan] * 500,
    }
)
Y = SAMPLE.y
SAVEABLE = ["cox", "mean_cox", "spline_cox", "mice_cox"]


@cache
def fitted(name):
    return make_method(name).set_params(n_imputations=3).fit(X, Y)


@pytest.mark.parametrize("weighted", [False, True])
def test_coefficients_and_errors_are_lifelines(weighted):
    table, died = SAMPLE.complete[["age", "egfr", "crp"]], (Y["event"] == 1).to_numpy()
    t, weight = Y["duration"].to_numpy(), 1.0 + weighted * (np.arange(len(Y)) % 3)
    ours = PartialLikelihood(table.to_numpy(), torch.tensor(t), torch.tensor(died), weight=weight)
    beta = ours.fit(penalty=0)
    theirs = CoxPHFitter().fit(table.assign(t=t, died=died, w=weight), "t", "died", weights_col="w")
    np.testing.assert_allclose(beta, theirs.params_, atol=1e-3)
    errors = np.sqrt(ours.covariance(beta, np.zeros(3)).diagonal())
    np.testing.assert_allclose(errors, theirs.standard_errors_, rtol=1e-3)


@pytest.mark.parametrize("name", SAVEABLE)
def test_the_table_of_effects_gives_the_fitted_models_risks(name):
    model, times = fitted(name), torch.tensor([0.15, 0.5]).double()
    records = model.columns_.encode(X.assign(bmi=X["bmi"].mask(X.index == 0, 70)))
    [terms] = model._terms(records, training=False)
    as_fitted = model.model_.incidence(terms, times)
    torch.testing.assert_close(model._incidence(records, times), as_fitted)


def test_splines_are_straight_beyond_the_outer_knots():
    for z in ([-6, -4, -2], [2, 4, 6]):
        terms = powers(np.array(z, dtype=float), KNOTS) @ CURVES
        np.testing.assert_allclose(np.diff(terms, 2, axis=0), 0, atol=1e-9)


def test_spline_cox_finds_a_u_shape_in_a_skewed_predictor_and_cox_cannot():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    hazard = np.exp(np.hypot(z, 1))
    table = pd.DataFrame({"crp": np.exp(z)})
    y = pd.DataFrame({"duration": rng.exponential(1 / hazard), "event": 1})

    def error(model):
        survival = model.fit(table, y).predict_survival_function(table, [0.2])[:, 0]
        return np.abs(survival - np.exp(-0.2 * hazard)).mean()

    assert error(SplineCox()) < 0.02 < 0.06 < error(Cox())


def test_rubins_rules_on_a_worked_example():
    one = torch.ones(1, 1, dtype=torch.float64)
    models = [CoxModel(b * one, h * one, one) for b, h in [(1, 1), (2, 2), (3, 4)]]
    pooled, covariance = rubins_rules(models, [w * one[None] for w in (0.1, 0.2, 0.3)])
    assert [pooled.beta.item(), pooled.baseline.item()] == pytest.approx([2, 2])
    assert covariance.item() == pytest.approx(0.2 + 4 / 3)


def test_multiple_imputation_recovers_a_coefficient_and_widens_its_error():
    rng = np.random.default_rng(1)
    full = pd.DataFrame({"x": rng.normal(size=3000), "other": rng.normal(size=3000)})
    t = rng.exponential(np.exp(-0.5 * full["x"]))
    y = pd.DataFrame({"duration": t.clip(max=0.5), "event": (t < 0.5).astype(int)})
    half = full.assign(x=full["x"].mask(full.index % 2 == 0))
    steps = pd.DataFrame({"x": [1.0], "other": 0.0}), pd.DataFrame({"x": [0.0], "other": 0.0})
    complete, pooled = (
        np.log(make_method("mice_cox").fit(table, y).hazard_ratios(*steps).iloc[0])
        for table in (full, half)
    )
    assert pooled["value"] == pytest.approx(0.5, abs=0.1)
    assert 1.1 < (pooled["high"] - pooled["low"]) / (complete["high"] - complete["low"]) < 2


@pytest.mark.parametrize("name", SAVEABLE)
def test_a_saved_model_is_the_same_model(name, tmp_path):
    fitted(name).save(tmp_path)
    loaded = load_model(tmp_path)
    assert method_name(loaded) == name
    np.testing.assert_array_equal(loaded.predict(X), fitted(name).predict(X))
    np.testing.assert_array_equal(
        *(m.predict_interval(X[:3], [5], 2) for m in (loaded, fitted(name)))
    )


def test_adapting_refits_the_imputer_alone_and_keeps_what_it_cannot_refit():
    model = fitted("spline_cox").trusting(*X)
    before, new = model.predict(X), X.assign(bmi=X["bmi"] + (X["age"] - 60) / 2, crp=np.nan)
    adapted = model.adapt(new)
    old, refitted = (
        dict(zip(m.way_.learned["targets"].tolist(), m.way_.learned["slopes"], strict=True))
        for m in (model, adapted)
    )
    assert (refitted[1][0] - old[1][0]) * 4 / 9 == pytest.approx(0.5, abs=0.06)  # BMI on age
    assert torch.equal(refitted[2], old[2])  # CRP, which the new site never has
    assert torch.equal(adapted.hazards_.effects, model.hazards_.effects)
    np.testing.assert_array_equal(model.predict(X), before)
    assert not hasattr(fitted("cox"), "adapt")


def test_importance_weighting_mends_a_misspecified_model_where_the_new_site_lies():
    rng = np.random.default_rng(2)
    table, new = (pd.DataFrame({"x": rng.normal(mean, size=4000)}) for mean in (0, 1))
    y = pd.DataFrame({"duration": rng.exponential(np.exp(-table["x"].abs())), "event": 1})
    truth = np.exp(-0.3 * np.exp(new["x"].abs()))
    plain, weighted = (
        ((model.predict_survival_function(new, [0.3])[:, 0] - truth) ** 2).mean()
        for model in (Cox().fit(table, y), Cox().fit_weighted(table, y, new))
    )
    assert weighted < plain / 2


def test_tied_times_follow_breslows_rule_in_any_order_of_rows():
    rng = np.random.default_rng(3)
    x, t, died = rng.normal(size=(2500, 3)), rng.integers(9, size=2500), rng.random(2500) < 0.4
    died &= t > 0  # so some leave before the first event
    weight, beta = rng.uniform(0.5, 2, 2500), np.array([0.5, -0.3, 0.1])
    at_risk = torch.tensor(t >= t[died, None])

    def by_definition(beta):
        score, w = torch.tensor(x) @ beta, torch.tensor(weight)
        return w[died] @ ((at_risk * w * score.exp()).sum(1).log() - score[died])

    ours = PartialLikelihood(x, torch.tensor(t), torch.tensor(died), weight)
    point, derivatives = torch.tensor(beta), torch.autograd.functional
    assert ours.value(beta) == pytest.approx(by_definition(point).item())
    np.testing.assert_allclose(ours.loss(beta)[1], derivatives.jacobian(by_definition, point))
    np.testing.assert_allclose(ours.information(beta), derivatives.hessian(by_definition, point))


def test_a_long_sorted_table_is_fitted_to_everyone_with_its_rare_flag_and_cause(monkeypatch):
    rng, n = np.random.default_rng(4), 12_000
    x = np.column_stack([np.sort(rng.normal(size=n)), np.arange(n) % 600 == 0])
    ends = rng.exponential([np.ones(n), np.exp(-x @ [0.5, 1.5]), 150 * np.exp(x[:, 0])])
    t, event = ends.min(0), ends.argmin(0)
    records = Records(*[torch.tensor(x)] * 3, torch.tensor(t / t.max()), torch.tensor(event))
    monkeypatch.setattr(ridge_cox, "MAX_ROWS", 500)
    ours = ridge_cox.fit_cox(x, records, [np.zeros(2), np.array([0, 1e8])]).beta
    for cause, terms in [(1, [0, 1]), (2, [0])]:
        table = pd.DataFrame(x[:, terms]).assign(t=t, died=event == cause)
        theirs = CoxPHFitter().fit(table, "t", "died").params_
        np.testing.assert_allclose(ours[cause - 1, terms], theirs, atol=2e-3)

    rare = ridge_cox.Sample.of(np.arange(n), records.event == 2, None)
    assert len(rare.rows) == 500 and set(np.flatnonzero(event == 2)) < set(rare.rows)
    assert rare.weight.sum() == pytest.approx(n)
    assert abs(np.average(x[rare.rows, 0], weights=rare.weight)) < 0.15


def test_penalties_chosen_on_a_sample_keep_a_curve(monkeypatch):
    rng = np.random.default_rng(5)
    z = np.sort(rng.normal(size=20_000))
    hazard, table = 0.02 * np.exp(np.hypot(z, 1)), pd.DataFrame({"z": z})
    t = rng.exponential(1 / hazard)
    y = pd.DataFrame({"duration": t.clip(max=1), "event": 1 * (t < 1)})

    def error(model):
        risk = model.fit(table, y).predict_cumulative_incidence(table, [0.9])[:, 0]
        return np.abs(np.log(risk / -np.expm1(-0.9 * hazard))).mean()

    from_everyone, straight = error(SplineCox()), error(Cox())
    monkeypatch.setattr(ridge_cox, "MAX_ROWS", 2000)
    assert error(SplineCox()) < 1.2 * from_everyone < straight / 2


@pytest.mark.parametrize(("missing", "sweeps"), [("ri_mask", 1), ("ice", 10)])
def test_a_wide_chain_is_scikit_learns(missing, sweeps):
    rng = np.random.default_rng(6)
    x = (rng.normal(size=(300, 1)) + rng.normal(size=(300, 45))).astype(np.float32)
    observed = rng.random(x.shape) > np.linspace(-0.05, 0.4, 45)
    observed[:, 7] = False
    x, observed = torch.tensor(x * observed), torch.tensor(observed)
    records, way = Records(x, observed, observed, x[:, 0], x[:, 0]), make_way(missing)
    way.learn(records, torch.arange(300), seed=0)
    theirs = IterativeImputer(max_iter=sweeps, keep_empty_features=True)
    with warnings.catch_warnings(action="ignore"):
        filled = theirs.fit_transform(with_nan(records))
    np.testing.assert_allclose(next(way.fill(records, training=False)), filled, atol=1e-8)
