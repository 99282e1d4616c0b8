"""What lets a large cohort fit: samples for Newton's method, and tables read in parts."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.linalg import eigh
from torch import nn
from torch.testing import assert_close

from misscvae_lite.model import averaging, blend, constants, regression
from misscvae_lite.model.knots import crude_rates, event_knots
from misscvae_lite.model.poisson import Chunks, Poisson
from misscvae_lite.model.training import Adam
from misscvae_lite.simulation import Simulator


def sorted_cohort(n, rate):
    """Inputs with a flag that 30 people have, and outcomes, in order of the outcome."""
    torch.manual_seed(0)
    z = torch.column_stack([torch.randn(n, 3), torch.arange(n) < 30])
    beta = torch.tensor([1.0, -0.5, 0.0, 2.0])
    death = torch.empty(n).exponential_() / (rate * (z @ beta + 0.2 * z[:, 2] ** 2).exp())
    censoring = torch.rand(n)
    t, died = torch.minimum(death, censoring), death < censoring
    order = (died + t).argsort()
    return (z - z.mean(0))[order], t[order], died[order], beta


@pytest.mark.parametrize("rate", [0.01, 1.0])
def test_a_samples_curvature_is_everyones_in_every_direction(rate):
    z, t, died, beta = sorted_cohort(100_000, rate)
    knots = event_knots(t, died.long())
    rows = Chunks(z, t, died, knots, crude_rates(t, died, knots))
    sample, weights = rows.telling_sample(beta, torch.zeros(24), 5000), torch.zeros(28).double()
    weights[:4] = beta
    exact, sampled = (
        Poisson(rows, lambda part: [part], torch.ones(1, 24), some)(weights)
        for some in (None, sample)
    )
    assert len(sample.z) < 5200
    assert_close(sampled[:2], exact[:2])
    ratios = eigh(sampled[2], exact[2], eigvals_only=True)
    assert ratios.min() > 0.85 and ratios.max() < 1.15


def test_a_fit_that_uses_samples_is_as_near_the_truth_as_one_that_does_not(monkeypatch):
    z, t, died, beta = sorted_cohort(40_000, rate=1.0)
    truth = z @ beta + 0.2 * z[:, 2] ** 2

    def fitted():
        model, groups = regression.Regression(4), torch.zeros(4, dtype=torch.long)
        model.fit(z, groups, t, died, event_knots(t, died.long()))
        return float((model(z).mean(1) - truth).std()), model

    exact_error, _ = fitted()
    monkeypatch.setattr(regression, "MANY_ROWS", 10_000)
    monkeypatch.setattr(regression, "CURVATURE_ROWS", 4000)
    error, model = fitted()
    assert error != exact_error and error < 1.2 * exact_error < 0.06
    assert float(model.weights[3]) == pytest.approx(2.0, abs=0.6)  # the rare flag's


def test_a_sample_gives_the_networks_much_the_same_share(fit, monkeypatch):
    data = Simulator().sample(8000, seed=0)
    exact = fit(data.X, data.y).networks_[0].head.share
    monkeypatch.setattr(blend, "SHARE_EVENTS", int((data.y["event"] > 0).sum()) // 2)
    sampled = fit(data.X, data.y).networks_[0].head.share
    assert 0 < abs(sampled - exact) < constants.SHARE_SD


def test_predicting_and_adapting_do_not_depend_on_the_parts(cohort, fit, monkeypatch):
    X, y = cohort
    model = fit(X, y).unknown_if_blank("smoking")
    whole = model.predict_table(X, [1000])
    completed = model._known(model._screen(X)).completed()
    monkeypatch.setattr(averaging, "ENCODED_AT_ONCE", 70)
    pd.testing.assert_frame_equal(model.predict_table(X, [1000]), whole, atol=1e-9)
    for rows in slice(100, 250), torch.tensor([599, 3, 77, 40, 41, 42]):
        assert_close(model._patients(model._screen(X)).take(rows), completed.take(rows))


def test_the_callers_table_is_read_and_never_written(cohort, fit):
    X, y = cohort
    numbers = {name: X[name].to_numpy(copy=True) for name in ("age", "creatinine")}
    numbers["age"][:2] = np.nan  # a handful of blanks, which pooling fills
    for values in numbers.values():
        values.flags.writeable = False
    table = pd.DataFrame(numbers, copy=False)
    assert np.isfinite(fit(table, y).adapt(table).predict(table)).all()
    assert table["age"].isna().sum() == 2


def test_adams_steps_are_pytorchs_with_idle_and_frozen_weights():
    def network():
        torch.manual_seed(0)
        layers = nn.ModuleList([nn.Linear(3, 4), nn.Linear(4, 1), nn.Linear(1, 1)])
        layers[0].bias.requires_grad_(False)
        return layers

    def loss(layers, step):
        out = layers[1](x @ layers[0].weight.T.contiguous() + layers[0].bias)
        return (layers[2](out) if step % 2 else out).square().mean()

    x, ours, theirs = torch.randn(20, 3), network(), network()
    optimiser, reference = Adam(ours, 0.01), torch.optim.Adam(theirs.parameters(), 0.01)
    for step in range(10):
        optimiser.step(loss(ours, step))
        reference.zero_grad()
        loss(theirs, step).backward()
        reference.step()
    assert_close(ours.state_dict(), theirs.state_dict())


def test_a_fit_imports_no_compiler():
    code = """if True:
        import sys
        from misscvae_lite import MissCVAE
        from misscvae_lite.simulation import Simulator
        data = Simulator().sample(600, seed=0)
        model = MissCVAE(verbose=False).fit(data.X, data.y)
        print(len(model.history_) > 0, "torch._dynamo" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"], done.stderr
