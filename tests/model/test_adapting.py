"""Adapting to a new site without its outcomes, judged against the simulator's true curves."""

import numpy as np
import pytest

from misscvae_lite import MissCVAE
from misscvae_lite.simulation import Simulator
from misscvae_lite.simulation.columns import own_value_columns, triggered_columns

TIMES = [5, 10, 15]


@pytest.fixture(scope="module")
def original():
    data = Simulator().sample(8000, seed=100)
    return MissCVAE(verbose=False).fit(data.X, data.y)


def curves(model, X):
    return model.predict_survival_function(X, TIMES)


def error(model, site):
    return np.mean((curves(model, site.X) - site.true_survival(TIMES)) ** 2)


@pytest.mark.parametrize(
    ("simulator", "at_most"),
    [
        (Simulator().shifted(3), 0.75),
        (Simulator(triggered_columns()), 1.0),
        (Simulator(mean_health=-0.5), 1.0),
    ],
    ids=["reversed", "triggered", "sicker"],
)
def test_adapting_lowers_the_error_and_leaves_the_original_alone(original, simulator, at_most):
    site = simulator.sample(4000, seed=101)
    before = error(original, site)
    adapted = original.adapt(site.X)
    assert adapted.adaptation_.adapted and adapted.adaptation_.n_records == 4000
    assert error(adapted, site) < at_most * before
    assert original.adaptation_ is None and error(original, site) == before


@pytest.mark.parametrize(
    ("simulator", "rows", "reason"),
    [
        (Simulator(), 3000, "much the same"),
        (Simulator().shifted(3), 50, "at least 100 records"),
        (Simulator(own_value_columns()), 3000, "own value"),
    ],
)
def test_it_keeps_the_old_model_and_says_why(original, simulator, rows, reason):
    X = simulator.sample(rows, seed=102).X
    kept = original.adapt(X)
    assert not kept.adaptation_.adapted and reason in kept.adaptation_.reason
    np.testing.assert_array_equal(curves(kept, X), curves(original, X))


def test_a_site_that_tests_less_is_not_taken_for_healthier():
    """Here being tested also marks a risk that no result shows, so its direct effect is large."""
    rng, data = np.random.default_rng(0), Simulator().sample(6000, seed=105)
    marked = data.X[["hba1c", "crp"]].count(axis=1)
    death = rng.exponential(30 * np.exp(0.5 * data.latent["health"] - 0.5 * marked))
    y = data.y.assign(duration=death.clip(max=20), event=1 * (death < 20))
    sparse = data.X.mask((rng.random(data.X.shape) < 0.5) & data.X.isna().any().to_numpy())
    adapted = MissCVAE(verbose=False).fit(data.X, y).adapt(sparse)
    risk = adapted.predict_cumulative_incidence(sparse, [10]).mean()
    assert risk == pytest.approx((death < 10).mean(), rel=0.04)


def test_a_test_that_is_measured_differently_is_named(original):
    X = Simulator().sample(3000, seed=103).X
    assert "'hba1c' differ" in original.adapt(X.assign(hba1c=X["hba1c"] + 1)).adaptation_.reason


def test_a_saved_model_adapts_and_the_result_can_be_saved(original, tmp_path):
    X = Simulator().shifted(3).sample(1000, seed=104).X
    original.save(tmp_path / "first")
    adapted = MissCVAE.load(tmp_path / "first").adapt(X)
    adapted.save(tmp_path / "second")
    loaded = MissCVAE.load(tmp_path / "second")
    assert loaded.adaptation_ == adapted.adaptation_ and loaded.adaptation_.adapted
    np.testing.assert_array_equal(curves(loaded, X), curves(original.adapt(X), X))


def test_a_model_whose_encoder_saw_outcomes_cannot_adapt(cohort):
    result = MissCVAE.paper(verbose=False).fit(*cohort).adapt(cohort[0]).adaptation_
    assert not result.adapted and "cannot adapt" in result.reason
