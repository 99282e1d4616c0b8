"""From a study to its predictions, with a linear Cox model standing in for every method."""

import shutil

import numpy as np
import pandas as pd
import pytest

from misscvae_lite.baselines import make_method
from misscvae_lite.study.design import Design

pytestmark = pytest.mark.usefixtures("quick_methods")


def test_each_person_gets_the_risk_of_the_model_that_did_not_see_them(patients, write_study):
    table = patients(400)
    study = Design(write_study(table, folds=2, horizons=[500, "3 years"], unseen=True))
    X, y, setting = study.cohort.X, study.cohort.y, study.settings["unseen"]
    found = study.predictions(setting)
    assert list(found) == ["misscvae", "spline_cox"]
    ours = found["misscvae"]
    assert list(ours.people["id"]) == list(table["patid"][setting.tested])
    for fold, (train, test) in enumerate(setting.folds):
        model = make_method("cox").fit(X[train], y[train]).trusting(*X)
        assert (ours.people["fold"][X.index[test]] == fold).all()
        expected = model.predict_cumulative_incidence(X[test], [500])[:, 0]
        assert ours.risk(500)[X.index[test]].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_a_new_site_lends_its_predictors_and_nothing_else(patients, write_study, monkeypatch):
    lent = []

    def adapt(self, X, sample_weight):
        lent.append(X)
        return self.recalibrated(1.0, 1.0)

    monkeypatch.setattr(type(make_method("cox")), "adapt", adapt, raising=False)
    study = Design(write_study(patients(400), folds=2, shift=True, leave_out_regions=True))
    assert list(study.predictions(study.main, ["misscvae"])) == ["misscvae"] and not lent
    for name, sites in {"shift": ["North East"] * 2, "regions": ["London", "North East"]}.items():
        lent.clear()
        found = study.predictions(study.settings[name], ["misscvae"])
        time = study.settings[name].horizon.time
        assert (found["misscvae_adapted"].risk(time) > found["misscvae"].risk(time)).all()
        for X, site in zip(lent, sites, strict=True):
            assert X.equals(study.cohort.X[study.cohort.table["region"] == site])


def test_a_region_with_other_values_is_still_predicted(patients, write_study):
    table = patients(600)
    table.loc[table["region"] == "North East", "a"] = np.nan
    study = Design(write_study(table, folds=2, shift=True))
    assert np.isfinite(study.predictions(study.settings["shift"])["misscvae"].curves).all()


@pytest.mark.parametrize("scale, factor", [("percent", 100), ("Per cent", 100), ("proportion", 1)])
def test_a_column_of_risks_is_compared_and_is_never_a_predictor(
    patients, write_study, quick_methods, scale, factor
):
    table = patients(400)
    risk = (table["age"].rank(pct=True) / 2).mask(table.index < 10)
    named = {"QRISK3": {"column": "Score", "horizon": "3 years", "scale": scale}}
    file = write_study(
        table.assign(score=factor * risk), folds=2, existing_risks=named, horizons=500
    )
    study = Design(file)
    theirs = study.predictions(study.main)["QRISK3"]
    assert [horizon.label for horizon in study.horizons] == ["500 days", "3 years"]
    assert not theirs.reaches(500)
    pd.testing.assert_series_equal(theirs.risk(3 * 365.25), risk, check_names=False)
    assert quick_methods and not any("score" in X for X in quick_methods)


@pytest.mark.parametrize(
    "scale, factor, fix",
    [("percent", 1, "scale: proportion"), ("proportion", 100, "scale: percent")],
)
def test_risks_on_the_wrong_scale_stop_the_study(patients, write_study, scale, factor, fix):
    table = patients().assign(score=lambda t: factor * t["age"].rank(pct=True) / 2)
    named = {"Q": {"column": "score", "horizon": "3 years", "scale": scale}}
    with pytest.raises(ValueError, match=f"study.yml: analysis.existing_risks.Q.*{fix}"):
        Design(write_study(table, existing_risks=named))


def test_only_what_changed_is_fitted_again_even_after_a_move(
    patients, write_study, quick_methods, tmp_path, monkeypatch
):
    def n_fits(file):
        quick_methods.clear()
        study = Design(file)
        study.predictions(study.main)
        study.fitted("misscvae")
        return len(quick_methods)

    table = patients(300)
    assert n_fits(write_study(table, "here", folds=2)) == 2 * 2 + 1
    assert n_fits(write_study(table, "here", folds=2, methods=["mim"])) == 2
    cohort = (tmp_path / "here/private/cohort.parquet").stat().st_mtime_ns
    moved = shutil.move(tmp_path / "here", tmp_path / "there")
    assert n_fits(moved / "study.yml") == 0
    assert (moved / "private/cohort.parquet").stat().st_mtime_ns == cohort
    next(moved.glob("private/fits/*/weights.safetensors")).write_bytes(b"cut short")
    assert n_fits(moved / "study.yml") == 1
    monkeypatch.setattr("misscvae_lite.keys.version", lambda library: "99")
    assert n_fits(moved / "study.yml") == 3 * 2 + 1


def test_the_final_models_know_what_the_study_says_of_its_data(patients, write_study):
    for causes in (["cvd", "death"], ["stroke", "death"]):  # the second must not reuse the first
        study = Design(write_study(patients(300), data={"causes": causes}))
        for method in ("misscvae", "spline_cox"):
            meaning = study.fitted(method).meaning_
            assert (meaning.causes, meaning.time_unit, meaning.id) == (causes, "days", "patid")


def test_refits_to_halves_vary_as_much_as_models_of_new_samples(patients, write_study):
    study = Design(write_study(patients(600), horizons=[1000], stability_refits=12))
    X = study.cohort.X
    final, refits = study.stability()
    samples = (patients(600, seed) for seed in range(1, 13))
    models = [make_method("cox").fit(new[list(X)], new[["duration", "event"]]) for new in samples]
    truth = np.hstack([m.trusting(*X).predict_cumulative_incidence(X, [1000]) for m in models])
    assert refits.std(axis=1).mean() == pytest.approx(truth.std(axis=1, ddof=1).mean(), rel=0.25)
    assert (refits.mean(axis=1) - final).abs().mean() < 0.02
