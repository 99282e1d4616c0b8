"""A model does not go on past what it has seen, and sound rows never stop it."""

import warnings

import numpy as np
import pandas as pd
import pytest

from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.data.checks.screening import screen
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Profile, Summary
from misscvae_lite.data.small_groups import pool_column

N = 1500


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    fib4 = np.exp(rng.normal(0.7, 0.6, N)).round(2)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 86, N),
            "fib4": np.where(fib4 >= 2.67, fib4, np.nan),
            "crp": np.exp(rng.normal(1, 1.3, N)).round(1),
            "grade": rng.integers(1, 6, N),
            "counter": rng.normal(100_000, 1, N),
            "job": ["diver", "pilot", "spy", *rng.choice(["office", "field"], N - 3)],
        }
    )
    death = rng.exponential(40 / fib4 / np.exp(0.03 * (X["age"] - 50) + 0.2 * (X["grade"] - 3)))
    return X, pd.DataFrame({"duration": death.clip(max=10), "event": 1 * (death < 10)})


@pytest.fixture(scope="module", params=["misscvae", "spline_cox"])
def model(request, cohort, tmp_path_factory):
    make_method(request.param).fit(*cohort).save(folder := tmp_path_factory.mktemp("model"))
    return load_model(folder)


def one_patient(model, cohort, name, value):
    patient = cohort[0].iloc[[10]].assign(**{name: value})
    return model.predict_table(patient, [5]).iloc[0]


@pytest.mark.parametrize(
    ("name", "last_seen", "beyond"),
    [("fib4", 2.67, [2, 1]), ("age", 20, [19, 12]), ("age", 85, [86, 110]), ("grade", 5, [6, 9])],
)
def test_an_effect_is_flat_beyond_the_range_and_the_value_is_marked(
    model, cohort, name, last_seen, beyond
):
    edge = one_patient(model, cohort, name, last_seen)
    assert edge["note"] == ""
    for value in beyond:
        found = one_patient(model, cohort, name, value)
        assert found["risk_5"] == pytest.approx(edge["risk_5"], abs=0.002)
        assert found["note"] == f"Column {name!r} is outside its range in training."


def test_a_value_between_a_scales_steps_is_marked(model, cohort):
    assert "between the steps" in one_patient(model, cohort, "grade", 2.5)["note"]


def test_the_training_rows_get_no_complaint(model, cohort):
    X = cohort[0][3:]
    with warnings.catch_warnings(action="error"):
        for rows in (X, X.nlargest(3, "crp"), X.nlargest(40, "crp"), X.nsmallest(3, "counter")):
            assert (model.predict_table(rows, [5])["note"] == "").all()
            assert np.isfinite(model.predict(rows)).all()


def test_a_handful_with_rare_labels_are_marked_and_not_stopped(model, cohort):
    assert model.predict_table(cohort[0][:3], [5])["note"].str.contains("unseen").all()


@pytest.mark.parametrize("load", [load_pbc, load_support2])
def test_no_handful_of_real_patients_stops_a_prediction(load):
    X = load()[0]
    for name in X.select_dtypes("number"):
        profile = Profile.of(X.loc[::2, [name]])
        new = X.loc[1::2, [name]].dropna().sort_values(name)
        for rows in (new[:3], new[:8], new[-3:], new[-8:]):
            assert len(screen(rows, profile, Meaning()).notes()) == len(rows)


def test_a_few_patients_repeated_for_a_what_if_table_do_not_stop_it():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 20))).add_prefix("x")
    profile = Profile.of(X)
    for row in range(10):
        for patients in ([row], [row, row + 1, row + 2]):
            assert not any(screen(X.iloc[patients * 25], profile, Meaning()).notes())


def test_a_handful_in_another_unit_still_stop(model, cohort):
    with pytest.raises(ValueError, match="'age' seems to be on another scale"):
        model.predict(cohort[0][10:14].assign(age=lambda X: 365 * X["age"]))


def test_the_range_is_no_one_persons_value_and_no_slips():
    values = pd.Series(np.exp(np.random.default_rng(1).normal(4, 0.5, 800)), name="x")
    lowest, highest = Summary.of(values).ends
    assert lowest < values.min() and values.max() < highest < 1.5 * values.max()
    assert float(f"{highest:.2g}") == highest
    assert Summary.of(values.mask(values.index == 0, 90_000)).ends[1] < 1.5 * values.max()
    assert Summary.of(pool_column(pd.Series([0] * 50 + [1] * 30 + [2] * 9 + [7] * 2), 5)).ends == [
        0,
        2,
    ]
