"""Sampling weights in the baselines: against R's survival package, and a known population."""

import shutil
import subprocess
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import BayesianRidge

from misscvae_lite.baselines import METHODS, Cox, make_method, ridge_cox, takes_weights
from misscvae_lite.baselines.importance import importance_weights
from misscvae_lite.baselines.partial_likelihood import PartialLikelihood
from misscvae_lite.baselines.ways import make_way
from misscvae_lite.model.records import Records

pytestmark = pytest.mark.filterwarnings("ignore:Column")
NEW, TIMES = pd.DataFrame({"a": [-1.0, 0.0, 1.5], "b": [0.0, 1.0, -0.5]}), [0.3, 0.6, 0.9]
IN_R = """
library(survival)
d <- read.csv("sample.csv")
fit <- coxph(Surv(duration, event == 1) ~ a + b, d, weights = w, robust = TRUE, ties = "breslow")
write.csv(cbind(coef(fit), vcov(fit)), "fit.csv")
curves <- survfit(fit, read.csv("new.csv"), se.fit = FALSE)
write.csv(1 - t(summary(curves, times = c(0.3, 0.6, 0.9))$surv), "risks.csv")
"""


def case_enriched(seed, n, rate=0.05, one_in=10):
    """A population's predictors, then every case and a sample of the rest, with their weights."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)) @ [[1, 0.5], [0, 0.87]], columns=["a", "b"])
    t, end = rng.exponential(np.exp(-X @ [0.5, 0.5]) / rate), rng.exponential(4, n).clip(max=1)
    y = pd.DataFrame({"duration": np.minimum(t, end), "event": 1 * (t < end)})
    weight = np.where(y["event"], 1.0, one_in)
    kept = rng.random(n) < 1 / weight
    return X, X[kept], y[kept], weight[kept]


def true_risk(X, time, rate=0.05):
    return -np.expm1(-rate * time * np.exp(X.to_numpy() @ [0.5, 0.5]))


def from_r(X, y, weight, folder):
    """The coefficients, their robust covariance, and the risks of NEW."""
    if not shutil.which("Rscript"):
        pytest.skip("R was not tested: no Rscript was found")
    X.join(y).assign(w=weight).to_csv(folder / "sample.csv")
    NEW.to_csv(folder / "new.csv")
    (folder / "fit.R").write_text(IN_R)
    subprocess.run(["Rscript", "fit.R"], cwd=folder, check=True)
    fit, risks = (pd.read_csv(folder / f"{name}.csv", index_col=0) for name in ("fit", "risks"))
    return fit.to_numpy()[:, 0], fit.to_numpy()[:, 1:], risks.to_numpy()


def test_the_sandwich_is_rs_with_tied_times(tmp_path):
    _, X, y, weight = case_enriched(0, 20_000)
    y = y.assign(duration=np.ceil(20 * y["duration"]) / 20)
    weight = weight * np.where(X["a"] > 0, 1, 3)
    beta, covariance, _ = from_r(X, y, weight, tmp_path)
    t, event = torch.tensor(y.to_numpy().T)
    ours = PartialLikelihood(X.to_numpy(), t, event == 1, weight)
    np.testing.assert_allclose(ours.fit(0), beta, atol=1e-5)
    np.testing.assert_allclose(ours.robust_covariance(beta, np.zeros(2)), covariance, rtol=1e-6)


def test_hazard_ratios_and_curves_are_rs(tmp_path, monkeypatch):
    _, X, y, weight = case_enriched(1, 12_000)
    weight = weight * np.where(X["a"] > 0, 1, 2)
    beta, covariance, risks = from_r(X, y, weight, tmp_path)
    monkeypatch.setattr(ridge_cox, "PENALTIES", (1e-4,))
    model = Cox().fit(X, y, sample_weight=1000 * weight)
    steps = pd.DataFrame(np.eye(2), columns=["a", "b"])
    ours = np.log(model.hazard_ratios(steps, 0 * steps))
    np.testing.assert_allclose(ours["value"], beta, atol=5e-3)
    errors = (ours["high"] - ours["low"]) / 3.92
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=0.02)
    np.testing.assert_allclose(model.predict_cumulative_incidence(NEW, TIMES), risks, rtol=0.02)


def test_a_risks_interval_is_as_wide_as_its_spread_over_samples(monkeypatch):
    """With one control in 40, most of the error comes from which of them were drawn."""
    monkeypatch.setattr(ridge_cox, "PENALTIES", (1.0,))
    risks, errors = [], []
    for seed in range(60):
        _, X, y, weight = case_enriched(seed, 10_000, rate=0.1, one_in=40)
        model = Cox().fit(X, y, sample_weight=weight)
        risks.append(np.log(model.predict_cumulative_incidence(NEW, [0.9])))
        low, high = model.predict_interval(NEW, [0.9])
        errors.append(np.log(high / low) / 3.92)
    np.testing.assert_allclose(np.mean(errors, axis=0), np.std(risks, axis=0), rtol=0.2)


def test_a_small_group_without_events_is_not_taken_to_be_safe():
    _, X, y, weight = case_enriched(0, 8000, one_in=2)
    X = X.assign(rare=1.0 * X.index.isin(y.index[y["event"] == 0][:12]))
    step = pd.DataFrame({"a": 0.0, "b": 0.0, "rare": [1.0]})
    ratio = Cox().fit(X, y, sample_weight=weight).hazard_ratios(step, 0 * step).iloc[0]
    assert ratio["value"] < 1 < ratio["high"]


@cache
def with_gaps():
    everyone, X, y, weight = case_enriched(2, 6000, rate=0.1)
    gaps = np.random.default_rng(0).random(len(X)) < 0.25
    return everyone, X.assign(b=X["b"].mask(gaps)), y, weight


@pytest.mark.parametrize("name", METHODS)
def test_a_method_finds_the_populations_risk_or_refuses(name):
    everyone, X, y, weight = with_gaps()
    model = make_method(name)
    quick = {"n_networks": 1, "n_imputations": 2}
    model.set_params(**{key: quick[key] for key in quick.keys() & model.get_params()})
    if not takes_weights(name):
        with pytest.raises(ValueError, match="cannot take sampling weights"):
            model.fit(X, y, sample_weight=weight)
        return
    model.fit(X, y, sample_weight=weight)
    new = everyone[:1500].assign(b=everyone["b"].mask(everyone.index % 4 == 0))
    risk = np.nanmean(model.predict_cumulative_incidence(new, [0.9]))
    assert y["event"].mean() > 0.5  # about what it would predict without the weights
    # In so small a cohort the paper's model often stops early, with weights or without.
    tolerance = 0.6 if name.startswith("misscvae_paper") else 0.2
    assert risk == pytest.approx(true_risk(everyone, 0.9, rate=0.1).mean(), rel=tolerance)


def test_a_rare_cause_that_was_kept_whole_is_not_shrunk_for_a_sampled_one():
    rng, n = np.random.default_rng(3), 60_000
    X = pd.DataFrame({"x": rng.normal(size=n)})
    ends = rng.exponential([np.ones(n), 400 * np.exp(-X["x"]), np.ones(n)])
    y = pd.DataFrame({"duration": ends.min(0), "event": ends.argmin(0)})
    weight = np.where(y["event"] == 1, 1, 100)
    kept = rng.random(n) < 1 / weight
    model = Cox().fit(X[kept], y[kept], sample_weight=weight[kept])
    ratio = model.hazard_ratios(pd.DataFrame({"x": [1.0]}), pd.DataFrame({"x": [0.0]}))
    assert np.log(ratio["value"][0]) == pytest.approx(1, abs=0.2)


def two_strata(n=4000):
    """Half of the rows stand for nine tenths of the people, in whom the second column is 1 + x."""
    rng = np.random.default_rng(4)
    is_heavy, x = np.arange(n) % 2 == 0, rng.normal(size=n)
    values = np.column_stack([x, np.where(is_heavy, 1, -1) * (1 + x) + rng.normal(size=n)])
    observed = torch.tensor(rng.random((n, 2)) > [0, 0.4])
    t, event = torch.tensor(rng.random(n)), torch.tensor(rng.integers(2, size=n))
    weight = torch.tensor(np.where(is_heavy, 9.0, 1.0))
    return Records(torch.tensor(values).float() * observed, observed, observed, t, event, weight)


def test_regression_imputation_is_scikit_learns_weighted_ridge():
    records, way = two_strata(60), make_way("ri_mask")
    way.learn(records, torch.arange(60), seed=0)
    seen = records.take(records.observed[:, 1])
    x, weight = seen.x.double().numpy(), seen.weight.numpy()
    theirs = BayesianRidge().fit(x[:, :1], x[:, 1], weight * weight.sum() / (weight @ weight))
    ours = way.learned["intercepts"][0], way.learned["slopes"][0, 0]
    np.testing.assert_allclose(ours, [theirs.intercept_, *theirs.coef_], rtol=1e-3)


@pytest.mark.parametrize("missing", ["mean", "ri", "ice", "mice", "mice_outcome", "mice_rubin"])
def test_an_imputation_is_the_populations(missing):
    records, way = two_strata(), make_way(missing)
    way.learn(records, torch.arange(records.n_rows), seed=0)
    for training in (True, False):
        [filled] = way.fill(records, training)
        x, gaps = filled[~records.observed[:, 1]].numpy().T
        slope, intercept = np.polyfit(x, gaps, 1)
        assert [slope, intercept] == pytest.approx([0.8 * (missing != "mean"), 0.8], abs=0.15)
        spread = np.sqrt(1 + 2 * (1 - 0.8**2)) if training and "mice" in missing else 0
        assert np.std(gaps - intercept - slope * x) == pytest.approx(spread, abs=0.1)


def test_importance_compares_the_two_populations_and_not_their_samples():
    """Each sample has a mean of 0. Their weights make means of -0.3 and 0.4 of them."""

    def tilted(mean, seed):
        x = torch.tensor(np.random.default_rng(seed).normal(size=(8000, 1)))
        everyone = torch.ones_like(x, dtype=torch.bool)
        return Records(x, everyone, everyone, x[:, 0], x[:, 0], 5 * (mean * x[:, 0]).exp())

    records = tilted(-0.3, 0)
    importance = importance_weights(records, tilted(0.4, 1))
    assert np.polyfit(records.x[:, 0], np.log(importance), 1)[0] == pytest.approx(0.7, abs=0.06)
    assert np.average(importance, weights=records.weight) == pytest.approx(1)


def test_importance_multiplies_the_sampling_weights():
    """The model cannot fit a U shape, so it follows whichever arm the new site's weights favour."""
    rng, n = np.random.default_rng(5), 30_000
    X = pd.DataFrame({"x": rng.normal(size=n)})
    t = rng.exponential(30 * np.exp(-X["x"].abs()))
    y = pd.DataFrame({"duration": t.clip(max=1), "event": 1 * (t < 1)})
    weight = np.where(y["event"], 1, 10)
    kept, new = rng.random(n) < 1 / weight, X[:4000]
    new_weight = np.exp(new["x"])
    model = Cox().fit_weighted(X[kept], y[kept], new, new_weight, sample_weight=weight[kept])
    risk = model.predict_cumulative_incidence(new, [0.9])[:, 0]
    truth = -np.expm1(-0.03 * np.exp(new["x"].abs()))
    assert new_weight @ risk == pytest.approx(new_weight @ truth, rel=0.1)
    with pytest.raises(ValueError, match="new_weight has shape"):
        Cox().fit_weighted(X, y, new, new_weight[1:])


def test_adapting_refits_the_imputer_to_the_new_sites_population():
    _, X, y, _ = with_gaps()
    model, rng = Cox("ri").fit(X, y).trusting("a", "b"), np.random.default_rng(6)
    a, is_heavy = rng.normal(size=3000), np.arange(3000) % 2 == 0
    new = pd.DataFrame({"a": a, "b": np.where(is_heavy, 0.5, -0.5) * a + rng.normal(size=3000)})
    learned = model.adapt(new, sample_weight=np.where(is_heavy, 9, 1)).way_.learned
    slope = learned["slopes"][learned["targets"] == 1][0, 0] * X["b"].std() / X["a"].std()
    assert slope == pytest.approx(0.4, abs=0.06)
