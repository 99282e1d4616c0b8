"""An explanation's parts, against the same path walked with whole records."""

import numpy as np
import pandas as pd
import pytest
import torch

from misscvae_lite import MissCVAE
from misscvae_lite.baselines import Cox, SplineCox
from misscvae_lite.model import explaining
from misscvae_lite.model.intervals import log_log
from misscvae_lite.model.records import Records
from misscvae_lite.simulation import Simulator

pytestmark = pytest.mark.filterwarnings("ignore:Column")
SAMPLE = Simulator(competing=0.5, nonlinear=True).sample(1500, seed=3)
RNG = np.random.default_rng(0)
X = SAMPLE.X.assign(
    group=RNG.choice(np.array(["a", "b", "c", None]), 1500),
    score=np.where(RNG.random(1500) < 0.3, np.nan, RNG.integers(4, size=1500)),
    ventilated=[1.0, np.nan, np.nan] * 500,
    prompt=(prompt := RNG.normal(size=1500)),
    prompted=np.where(prompt > 0, RNG.normal(size=1500), np.nan),
)
MODELS = {
    "default": MissCVAE(verbose=False),
    "factors alone": MissCVAE(values_to_head=False, mask_to_head=False, verbose=False),
    "another head": MissCVAE(head="piecewise", n_networks=1, verbose=False),
    "spline cox": SplineCox(),
    "many sweeps": Cox("ice"),
    "placeholder": SplineCox("minus_one_mask"),
}


def by_whole_records(model, table, time):
    """The one row's change in log-log risk for each fact, as the mean of both ways."""
    [(_, own, n_draws)] = model._known(model._screen(table)).batches(1)
    columns, spans = model.columns_.columns, model.columns_.spans
    tests = [j for j, column in enumerate(columns) if column.has_gaps]

    def score(facts):
        x, observed, m = own.x.clone(), own.observed.clone(), own.m.double().clone()
        for j in set(range(len(columns))) - set(facts):
            x[:, spans[j]] = 0
        for k, j in enumerate(tests):
            if len(columns) + k not in facts:
                observed[:, spans[j]] = columns[j].kind != "constant"
                m[:, k] = model.profile_.predictors[columns[j].name].usual_share
        records = Records(x, observed, m, own.t, own.event)
        return log_log(model._calibrated(records, model._scaled([time]), n_draws)[0, 1, 0]).item()

    facts = range(len(columns) + len(tests))
    forwards = np.diff([score(facts[:k]) for k in range(len(facts) + 1)])
    return (forwards - np.diff([score(facts[k:]) for k in range(len(facts) + 1)])) / 2


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_the_parts_are_those_of_whole_records_however_short_the_legs(name, monkeypatch):
    model = MODELS[name].fit(X, SAMPLE.y).trusting(*X).recalibrated(0.3, 1.1)
    model, patients = model.unknown_if_blank("score"), X.sort_values("score").iloc[[0, 1, -1]]
    changes = np.array([by_whole_records(model, patients[k : k + 1], 8) for k in range(3)])
    risks = model.predict_cumulative_incidence(patients, [8], cause=2)
    for length in (4, 64):
        monkeypatch.setattr(explaining, "FACTS_IN_A_LEG", length)
        parts = model.explain(patients, 8, cause=2).to_numpy()
        expected = changes / changes.sum(1, keepdims=True) * (risks - parts[:, :1])
        np.testing.assert_allclose(parts[:, 1:], expected, atol=1e-6)


def test_a_table_without_gaps_has_only_results():
    table = pd.DataFrame(SAMPLE.complete[["age", "crp"]])
    model = MissCVAE(verbose=False).fit(table, SAMPLE.y)
    parts, risks = model.explain(table[:5], 8), model.predict_cumulative_incidence(table[:5], [8])
    assert list(parts)[1:] == ["age", "crp"]
    np.testing.assert_allclose(parts.sum(axis=1), risks[:, 0], atol=1e-8)
