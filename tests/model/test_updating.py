"""Updating with local outcomes, at simulated sites whose true risks are known."""

from functools import cache

import numpy as np
import pytest

from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.simulation import Simulator, default_columns

pytestmark = pytest.mark.filterwarnings("ignore:Column")
HOME = Simulator(competing=0.5)
COLUMNS = default_columns()
COLUMNS.loc[["age", "sbp"], "log_hazard_ratio"] = 0.0, 0.6
AWAY = Simulator(COLUMNS, competing=1.0, scale=35.0)
METHODS = pytest.mark.parametrize("method", ["misscvae", "spline_cox"])


@cache
def fitted(method):
    data = HOME.sample(5000, seed=100)
    return make_method(method).fit(data.X, data.y)


def error(model, site, cause=1):
    new = site.sample(2000, seed=101)
    gap = model.predict_cumulative_incidence(new.X, [15], cause) - new.true_incidence([15], cause)
    return np.mean(gap**2), abs(gap.mean())


@METHODS
def test_updating_learns_new_effects_and_each_causes_level(method):
    model, local = fitted(method), AWAY.sample(2000, seed=102)
    before = model.predict(local.X)
    updated, refitted = model.update(local.X, local.y), make_method(method).fit(local.X, local.y)
    assert error(updated, AWAY)[0] < min(error(model, AWAY)[0] / 2, 1.05 * error(refitted, AWAY)[0])
    for cause in (1, 2):
        assert error(updated, AWAY, cause)[1] < 0.02
    np.testing.assert_array_equal(model.predict(local.X), before)


@METHODS
def test_a_few_outcomes_from_the_same_place_move_it_little(method):
    model, samples = fitted(method), [HOME.sample(150, seed) for seed in range(102, 108)]
    updated = np.mean([error(model.update(local.X, local.y), HOME)[0] for local in samples])
    refitted = np.mean([error(make_method("cox").fit(s.X, s.y), HOME)[0] for s in samples])
    before = error(model, HOME)[0]
    assert updated - before < (refitted - before) / 4


@METHODS
def test_follow_up_may_be_far_shorter_than_the_horizon(method):
    model, local = fitted(method), AWAY.sample(6000, seed=102)
    y = local.y.assign(event=local.y["event"] * (local.y["duration"] <= 4))
    updated = model.update(local.X, y.assign(duration=y["duration"].clip(upper=4)))
    assert updated.max_time_ == 20 and error(updated, AWAY)[1] < 0.025 < error(model, AWAY)[1] / 3


@METHODS
def test_a_saved_model_lists_all_that_was_done_to_it(method, tmp_path):
    local = Simulator(competing=0.5).shifted(3).sample(1500, seed=102)
    X, y = local.X, local.y
    changed = fitted(method).adapt(X).adapt(X[:50]).recalibrated(0.5, 1).update(X[:1000], y[:1000])
    changed.update(X[1000:], y[1000:]).save(tmp_path)
    model = load_model(tmp_path)
    first, *_, second_last, last = map(str, model.changes_)
    assert first == "adapted on about 1,500 people" and "recalibrated" in map(str, model.changes_)
    assert [second_last, last] == ["updated on about 1,000 people", "updated on about 500 people"]
    assert model.recalibration_ is None  # the update took its place
    assert not fitted(method).changes_


@pytest.mark.parametrize("factor", [12, 365.25, 1 / 12])
def test_durations_in_another_unit_are_refused(factor):
    local = HOME.sample(500, seed=102)
    with pytest.raises(ValueError, match="Check that the durations are in its time unit"):
        fitted("misscvae").update(local.X, local.y.assign(duration=local.y["duration"] * factor))


def test_too_few_events_and_other_kinds_of_model_are_refused():
    local = HOME.sample(400, seed=102)
    with pytest.raises(ValueError, match="at least 5 events"):
        fitted("misscvae").update(local.X[:6], local.y[:6])
    with pytest.raises(ValueError, match="Only MissCVAE with its default head"):
        make_method("mean").fit(local.X, local.y).update(local.X, local.y)


@METHODS
def test_parts_give_the_same_update_and_a_sample_the_same_level(method, monkeypatch):
    model, local = fitted(method).unknown_if_blank("crp"), AWAY.sample(1500, seed=102)
    X = local.X.sort_values("age")
    y = local.y.loc[X.index]
    whole = model.update(X, y).predict(X[:200])
    monkeypatch.setattr("misscvae_lite.model.expectations.ROWS_AT_ONCE", 400)
    np.testing.assert_allclose(model.update(X, y).predict(X[:200]), whole, rtol=1e-4)
    monkeypatch.setattr("misscvae_lite.model.updating.MAX_LEVEL_ROWS", 500)
    np.testing.assert_allclose(model.update(X, y).predict(X[:200]), whole, rtol=0.01)
