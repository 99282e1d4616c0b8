"""The samples that stand in for a large cohort, and what the report says of them."""

import numpy as np
import pytest

from misscvae_lite.study import samples


def test_a_sample_has_the_cohorts_risk_and_favours_nobody(patients):
    table = patients(2000)
    had = table["event"].eq(1) & table["duration"].le(1000)
    draws = [samples.draw_sample(table, 500, np.random.default_rng(seed)) for seed in range(400)]
    assert all(len(set(drawn)) == 500 for drawn in draws)
    assert max(abs(had[drawn].mean() - had.mean()) for drawn in draws) <= 2 / 500
    chances = np.bincount(np.concatenate(draws), minlength=2000) / 400
    assert chances.min() > 0.15 and chances.max() < 0.35


def test_what_a_model_learned_is_from_a_sample_that_is_named_and_close_to_everyone(
    patients, open_study, quick_methods, run_templates
):
    study = open_study(patients(4000), horizons=[1000], stability_refits=2)
    learned = run_templates(study, "4").tables["learned"]
    X, model = study.cohort.X, study.fitted("spline_cox").trusting(*study.cohort.X)
    low, high = X["a"].quantile([0.25, 0.75], interpolation="nearest")
    before, after = (model.predict_cumulative_incidence(X.assign(a=a), [1000]) for a in (low, high))
    ratio = next(row["Spline Cox"].value for row in learned.rows if row["Predictor"] == "A")
    assert ratio == pytest.approx(after.mean() / before.mean(), abs=0.01)
    assert "The people are a sample of 300" in learned.caption


@pytest.mark.parametrize(
    "limits, trained, said",
    [
        ({}, 2000, "each on a random half of the cohort."),
        ({"PEOPLE": 1000}, 2000, "The risks are of a random sample of 1,000 people."),
        ({"REFIT_PEOPLE": 1000}, 1000, "more stable than these figures say."),
    ],
)
def test_stability_says_whom_it_used_and_the_final_model_uses_everyone(
    patients, open_study, quick_methods, run_templates, monkeypatch, limits, trained, said
):
    for name, value in ({"EVENTS": 1, "REFIT_EVENTS": 1} | limits).items():
        monkeypatch.setattr(samples, name, value)
    study = open_study(patients(4000), horizons=[1000], stability_refits=2)
    assert run_templates(study, "4").tables["stability"].caption.endswith(said)
    assert sorted(map(len, quick_methods)) == [trained, trained, 4000, 4000]  # and two final models
    assert len(study.stability()[0]) == limits.get("PEOPLE", 4000)
