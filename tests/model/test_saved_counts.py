"""Search a saved model for the small counts of its training cohort."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.baselines import make_method

PEOPLE = 647


def cohort(two_strokes, no_bmi, people=PEOPLE, any_stroke=100):
    """The hidden counts are of those with two strokes, and of those without a BMI."""
    rng, row = np.random.default_rng(0), np.arange(PEOPLE)
    X = pd.DataFrame(
        {"age": rng.integers(50, 85, PEOPLE), "bmi": rng.normal(27, 4, PEOPLE).round(1)}
    )
    X["strokes"] = 1 * (row < any_stroke) + (row < two_strokes)
    X["surgery"] = 1 * (rng.random(PEOPLE) < 0.4)
    X["bmi"] = X["bmi"].mask(row < no_bmi)
    days = np.ceil(rng.exponential(900, PEOPLE)).clip(max=400)
    return X[:people], pd.DataFrame({"duration": days, "event": 1 * (days < 400)})[:people]


@pytest.mark.parametrize("method", ["misscvae", "spline_cox"])
def test_other_small_counts_give_the_same_files(method, tmp_path):
    def saved(two_strokes, no_bmi):
        X, y = cohort(two_strokes, 0)
        X.loc[:5, "bmi"] = X["bmi"].quantile(0.5, interpolation="lower")
        make_method(method).fit(X.assign(bmi=X["bmi"].mask(X.index < no_bmi)), y).save(tmp_path)
        return [file.read_bytes() for file in sorted(tmp_path.iterdir())]

    assert saved(0, 0) == saved(2, 3) == saved(4, 1) != saved(5, 1)


def test_a_pooled_value_of_a_count_gets_the_risk_of_the_next():
    X, y = cohort(4, 0)
    X, y = X[:200], y[:200]
    model = make_method("cox").fit(X, y)
    assert model.pooled_.to_numpy().tolist() == [["strokes", 2, 4, 1]]
    found = model.predict_table(X, [300])
    as_one = model.predict_table(X.assign(strokes=X["strokes"].clip(upper=1)), [300])
    assert found["risk_300"].equals(as_one["risk_300"])
    assert found["note"].str.contains("'strokes' is outside").sum() == 4
    assert model.predict_table(X[:1], [300]).equals(found[:1])
    with pytest.raises(ValueError, match="'strokes' is coded otherwise"):
        model.predict_table(X.assign(strokes=1 + (X.index < 4)), [300])


def test_an_update_changes_no_effect_for_a_small_group():
    X, y = cohort(30, 0)
    model = make_method("spline_cox").fit(X, y).trusting("surgery")
    updated = model.update(X[:300].assign(surgery=1 * (X.index[:300] < 3)), y[:300])
    ratios = (updated.hazards_.effects[0, 0] / model.hazards_.effects[0, 0]).numpy()
    age, surgery, of_the_score = ratios[0], ratios[3], ratios[np.isfinite(ratios)][-1]
    assert surgery == pytest.approx(of_the_score) != age


def test_the_last_time_is_no_one_patients():
    X, y = cohort(2, 3)
    y.loc[0] = 1234.5, 0
    assert make_method("cox").fit(X, y).max_time_ == 1240
    assert make_method("cox").fit(*cohort(2, 3)).max_time_ == 400


@pytest.mark.parametrize("no_bmi", [1, 4, PEOPLE - 4])
def test_a_handful_with_or_without_a_test_get_no_coefficient(no_bmi):
    model = make_method("cox").fit(*cohort(30, no_bmi))
    assert not any(column.has_gaps for column in model.columns_.columns)


def test_any_dose_counts_as_taking_it_where_the_doses_were_pooled():
    X, y = cohort(0, 0)
    X["dose"] = np.r_[2.5, 2.5, 5, 5, 5, 10, 10, 20, np.zeros(PEOPLE - 8)]
    model = make_method("cox").fit(X, y)
    alike = X.iloc[[0] * 8].assign(dose=X["dose"].to_numpy()[:8])
    assert model.predict_table(alike, [300])["risk_300"].nunique() == 1
    assert model.predict_table(X, [300])["risk_300"].notna().all()


def test_a_rare_competing_event_leaves_no_trace_and_has_no_risk(tmp_path):
    X, y = cohort(0, 0)
    rare = y.assign(event=y["event"].mask(y.index.isin(y.index[y["event"] == 0][:3]), 2))
    meaning = Meaning(causes=["death", "transplant"])
    for name, outcomes in {"none": y, "three": rare}.items():
        model = make_method("cox").fit(X, outcomes, meaning=meaning)
        model.save(tmp_path / name)
    first, second = ((tmp_path / name / "model.json").read_text() for name in ("none", "three"))
    assert first == second and "transplant" not in first
    assert model.pooled_.to_numpy().tolist() == [["event", 2, 3, 0]]
    assert model.score(X, rare) == model.score(X, y)
    with pytest.raises(ValueError, match="is pooled"):
        model.predict_table(X, [300], cause=2)
