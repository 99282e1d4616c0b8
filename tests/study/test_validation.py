"""A saved Cox model, validated in other cohorts."""

from dataclasses import replace

import numpy as np
import pytest

from misscvae_lite import metrics
from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.report import accounts
from misscvae_lite.report.validate import validate_model
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.runner import Runner
from misscvae_lite.study import samples
from misscvae_lite.study.design import Design
from misscvae_lite.study.runs import start_run

PREDICTORS, OUTCOME = ["a", "b", "c", "d", "age", "sex"], ["duration", "event"]
MEANING = Meaning(time_unit="days", causes=["cvd", "death"], units={"a": "mmol/L"})
THREE_YEARS = 3 * 365.25


@pytest.fixture
def saved(patients, tmp_path):
    """Save a model that was fitted with `MEANING`, but for these changes."""

    def save(**changes):
        table = patients(1500, seed=1)
        meaning = replace(MEANING, **changes)
        make_method("cox").fit(table[PREDICTORS], table[OUTCOME], meaning=meaning).save(
            tmp_path / "m"
        )
        return tmp_path / "m"

    return save


def risks(study):
    return study.predictions(study.main)[study.judged].risk(study.main.horizon.time)


@pytest.mark.parametrize("unit, days", [("days", 1), ("months", 365.25 / 12), ("years", 365.25)])
def test_risks_are_the_saved_models_in_any_unit_of_time(patients, saved, write_study, unit, days):
    table, model = patients(), saved()
    theirs = table.assign(duration=table["duration"] / days, visits=range(1000))
    file = write_study(
        theirs.rename(columns={"age": "AGE"}), data={"time_unit": unit}, horizons="3 y"
    )
    study = Design(file, model)
    study.check()  # a column that the model does not use cannot stop it
    expected = load_model(model).predict_cumulative_incidence(table, [THREE_YEARS])[:, 0]
    assert risks(study).to_numpy() == pytest.approx(expected, abs=1e-6)
    assert any("converted" in note for note in study.notes) == (unit != "days")
    assert sorted(study.cohort.predictors) == sorted(PREDICTORS)


def test_a_model_without_a_time_unit_needs_one_from_the_study_file(patients, saved, write_study):
    table, model = patients(), saved(time_unit=None)
    with pytest.raises(ValueError, match="saved_model: {time_unit: days}"):
        Design(write_study(table), model)
    stated = {"horizons": "3 years", "saved_model": {"time_unit": "days"}}
    in_weeks = table.assign(duration=table["duration"] / 7)
    study = Design(write_study(in_weeks, data={"time_unit": "weeks"}, **stated), model)
    expected = load_model(model).predict_cumulative_incidence(table, [THREE_YEARS])[:, 0]
    assert risks(study).to_numpy() == pytest.approx(expected, abs=1e-6)


def test_people_whom_the_model_is_not_for_are_left_out_and_counted(patients, saved, write_study):
    table = patients()
    study = Design(write_study(table), saved(eligible={"age": [65, 74]}))
    inside = (table["age"] >= 65) & (table["age"] < 75)
    assert list(study.cohort.table["patid"]) == list(table["patid"][inside])
    assert list(study.cohort.flow.iloc[-1, 1:]) == [(~inside).sum(), inside.sum()]
    assert risks(study).notna().all() and "age 65 to 74" in study.notes[0]


def test_the_development_cohort_does_not_pass_for_another(patients, saved, write_study):
    model = saved()
    assert "no external validation" in Design(write_study(patients(1500, seed=1)), model).notes[0]
    assert not Design(write_study(patients(1500, seed=2)), model).notes


MEASURED = {"predictors": {"measurements": {"a": {"unit": "mg/dL", "range": [-9, 9]}}}}


@pytest.mark.parametrize(
    "change, settings, message",
    [
        ({}, {"data": {"causes": ["ckd", "death"]}}, "predicts 'cvd', but this cohort's outcome"),
        ({"event": lambda t: t["event"] % 2}, {}, "column 'event' records none"),
        ({}, {"sections": MEASURED}, "takes 'a' in mmol/L, but this cohort has mg/dL"),
        ({"age": lambda t: t["age"] * 12}, {}, "'age' seems to be on another scale"),
        ({}, {"data": {"drop": ["b"]}}, "needs every one of its predictors.*'b'"),
        ({"duration": lambda t: t["duration"] * 2}, {"horizons": "18 years"}, "not predict as far"),
    ],
)
def test_a_cohort_that_means_something_else_stops_the_validation(
    patients, saved, write_study, change, settings, message
):
    with pytest.raises(ValueError, match=f"study.yml: .*{message}"):
        Design(write_study(patients().assign(**change), **settings), saved())


def test_the_study_file_can_vouch_for_an_outcome_or_a_predictor(patients, saved, write_study):
    table = patients().assign(a=np.nan)
    vouched = {"saved_model": {"same_outcome": True}, "trust": ["a"]}
    study = Design(write_study(table, data={"causes": ["mace", "death"]}, **vouched), saved())
    assert risks(study).notna().all()


def test_validating_writes_a_release_and_a_recalibrated_copy_and_changes_no_model(
    patients, saved, write_study, no_kernels, tmp_path, capsys
):
    model, table = saved(), patients(800)
    table["d"] = table["d"].mask(table.index % 2 == 0)
    load_model(model).recalibrated(-1.0, 1.0).save(model)  # its risks are now far too low
    before = {path: path.read_bytes() for path in model.iterdir()}
    named = {"Old score": {"column": "score", "horizon": "3 years", "scale": "percent"}}
    file = write_study(table.assign(score=table["age"] - 40), "site", existing_risks=named)
    (file.parent / "notebooks").mkdir()
    (file.parent / "notebooks" / "01_development.py").write_text("# %%\n1 / 0\n")

    report = validate_model(model, file, recalibrate=tmp_path / "copy")
    assert report == file.parent / "release" / "index.html"
    assert "Testing habits differ from training for: D." in capsys.readouterr().out
    page = report.read_text(encoding="utf-8")
    assert "The outcome (CVD) is predicted" in page and page.count("<dd>Death.</dd>") == 2
    assert "Old score" in page and "Recalibrate before use" in page
    assert {path: path.read_bytes() for path in model.iterdir()} == before
    assert not (file.parent / "private" / "fits").exists()
    ratios = []
    for folder in (model, tmp_path / "copy"):
        risk = load_model(folder).predict_cumulative_incidence(table, [THREE_YEARS])[:, 0]
        ratios.append(
            metrics.calibration(risk, table["duration"], table["event"], THREE_YEARS).ratio
        )
    assert ratios[0].value > 1.5 and ratios[1].value == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("study, copy", [("m", None), ("site", "m"), ("site", "site/release/m")])
def test_validating_refuses_to_write_in_the_model_or_to_release_one(
    patients, saved, write_study, tmp_path, study, copy
):
    model, file = saved(), write_study(patients(), study)
    with pytest.raises(ValueError, match="release/"):
        validate_model(model, file, recalibrate=copy and tmp_path / copy)
    assert not (file.parent / "private").exists()


def test_a_validation_shows_the_update_cross_validated_and_can_save_it(
    patients, saved, write_study, no_kernels, tmp_path
):
    model, table = saved(), patients(800)
    table["duration"] = np.ceil(table["duration"] / 14) * 7 / 30.4375  # twice the risk, in months
    file = write_study(table, "site", data={"time_unit": "months"}, horizons="3 years")
    study = Design(file, model)
    ratios = {}
    for method, held_out in study.predictions(study.main).items():
        at = held_out.at(study.main.horizon)
        ratios[method] = metrics.calibration(at.risk, *at.outcome).ratio.value
    assert ratios["cox"] > 1.3 and ratios["cox_updated"] == pytest.approx(1, abs=0.06)
    in_sample = study.updated().predict_cumulative_incidence(table, [THREE_YEARS])[:, 0]
    assert 0.002 < np.abs(at.risk - in_sample).mean() < 0.03

    page = validate_model(model, file, tmp_path / "line", tmp_path / "new").read_text("utf-8")
    assert "Cox with indicators, updated" in page
    for folder, action in {"line": "recalibrated", "new": "updated"}.items():
        again = Design(file, tmp_path / folder)
        assert again.same_people and f"the cohort that the model was {action} on" in again.notes[-1]
        assert not Design(write_study(patients(seed=5), "third"), tmp_path / folder).same_people


def test_each_remedys_risks_are_what_its_command_makes_of_the_other_practices(
    patients, saved, write_study
):
    model, table = saved(), patients(600).assign(duration=lambda t: np.ceil(t["duration"] / 2))
    options = {"horizons": "3 years", "folds": 3, "keep_practices_together": True}
    study = Design(write_study(table, "all", **options), model)
    held_out, folds = study.predictions(study.main), study.remedy_setting.folds
    assert len(folds) == 3 and list(study.remedies) == ["use", "recalibrate", "update", "refit"]
    assert all(set(table["practice"][a]).isdisjoint(table["practice"][b]) for a, b in folds)

    train, test = folds[0]
    rest = Design(write_study(table[train], "rest", **options), model)
    developed = Design(write_study(table[train], "rest", **options)).fitted("misscvae")
    commands = {"recalibrate": rest.recalibrated(), "update": rest.updated(), "refit": developed}
    for remedy, made in commands.items():
        made = made.trusting(*PREDICTORS)
        expected = made.predict_cumulative_incidence(table[test], [THREE_YEARS])[:, 0]
        risks = held_out[study.remedies[remedy]].risk(THREE_YEARS)[test].to_numpy()
        # The line's weights for censoring are the whole cohort's.
        assert risks == pytest.approx(expected, abs=0.01 if remedy == "recalibrate" else 1e-5)


@pytest.mark.parametrize(
    "change, causes, reasons",
    [
        ({"duration": lambda t: t["duration"] / 30}, None, {"update": "over 5 times as many"}),
        ({}, ["cvd", "transplant"], {"update": "competing events are not the cohort's"}),
        ({"age": lambda t: 140 - t["age"]}, None, {"recalibrate": "do not clearly go with more"}),
        ({"event": lambda t: t["event"].mask(t.index > 40, 0)}, None, {"refit": "too few events"}),
    ],
)
def test_a_remedy_that_cannot_be_made_has_a_reason_and_no_predictions(
    patients, saved, write_study, quick_methods, change, causes, reasons
):
    file = write_study(patients(400).assign(**change), data={"causes": causes})
    study = Design(file, saved())
    for remedy, reason in reasons.items():
        assert reason in study.untried[remedy] and remedy not in study.remedies
    assert list(study.predictions(study.main)) == list(study.remedies.values())


def test_remedies_are_fitted_once_until_the_model_or_the_cohort_changes(
    patients, saved, write_study, quick_methods
):
    def n_fits(file):
        quick_methods.clear()
        assert "refit" in Design(file, model).remedies
        return len(quick_methods)

    model, file = saved(), write_study(patients(400), folds=2)
    assert [n_fits(file), n_fits(file)] == [2, 0]
    load_model(model).recalibrated(0.1, 1.0).save(model)
    assert n_fits(file) == 2
    assert n_fits(write_study(patients(400, seed=3), folds=2)) == 2
    with start_run(file) as run:  # which keeps only its own
        Design(file, model).join(run, Runner(1))
    assert len(list(file.parent.glob("private/validation/*"))) == 1


def test_a_large_cohorts_remedies_learn_from_a_sample_of_the_other_folds_and_say_so(
    patients, saved, write_study, quick_methods, monkeypatch
):
    model, file = saved(), write_study(patients(4000), folds=2)
    assert not accounts.remarks_on_remedies(Workspace(file, model=model))
    monkeypatch.setattr(samples, "REFIT_PEOPLE", 1000)
    monkeypatch.setattr(samples, "REFIT_EVENTS", 1)
    quick_methods.clear()
    study = Workspace(file, model=model)
    refitted = study.predictions(study.main)[study.remedies["refit"]]
    for X, (train, _) in zip(quick_methods, study.remedy_setting.folds, strict=True):
        assert len(X) == 1000 and train[X.index].all()
    assert refitted.risk(study.main.horizon.time).count() == 4000
    assert "sample of at most 1,000 people" in str(accounts.remarks_on_remedies(study))


def test_a_table_is_read_by_the_models_event_codes_and_a_run_never_shares_that_cohort(
    patients, saved, write_study
):
    model, table = saved(event_codes={"0": 1, "1": 0, "2": 2}), patients()
    file = write_study(table.assign(event=table["event"].map({0: 1, 1: 0, 2: 2})), "coded")
    validation = Design(file, model)
    assert list(validation.cohort.y["event"]) == list(table["event"])
    assert "event_codes: {0: 1, 1: 0, 2: 2}" in validation.notes[0]
    assert (Design(file).cohort.y["event"] == 1).sum() == (table["event"] == 0).sum()
    assert list(Design(file, model).cohort.y["event"]) == list(table["event"])

    with pytest.raises(ValueError, match="can be read in two ways.*set data.event_codes"):
        Design(write_study(table, "plain"), model)
    said = write_study(table, "plain", data={"event_codes": {0: 0, 1: 1, 2: 2}})
    assert list(Design(said, model).cohort.y["event"]) == list(table["event"])


@pytest.mark.parametrize("has_the_formula", [False, True])
def test_the_models_codes_ranges_and_formulas_give_the_risks_that_predict_gives(
    patients, write_study, tmp_path, has_the_formula
):
    def site(n, seed):
        table = patients(n, seed)
        stage = np.array(["0", "1", "3+"])[table.index % 3]
        return table.assign(gap=table["a"] - table["b"], stage=stage)

    rules = {"missing": {"c": ["not done"]}, "ranges": {"d": [-5, 5]}, "formulas": {"gap": "a - b"}}
    train = site(1500, 1)
    X, meaning = train[["age", "gap", "c", "d", "stage"]], replace(MEANING, **rules)
    make_method("cox").fit(X, train[OUTCOME], meaning=meaning).save(tmp_path / "m")

    table = site(600, 0)
    clean = table.assign(c=table["c"].mask(table.index < 20), d=table["d"].mask(table.index < 9))
    expected = load_model(tmp_path / "m").predict_cumulative_incidence(clean, [THREE_YEARS])[:, 0]
    table["c"] = table["c"].astype(object).mask(table.index < 20, "not done")
    table["d"] = table["d"].mask(table.index < 9, 50)
    table = table.assign(gap=np.nan) if has_the_formula else table.drop(columns="gap")
    table.rename(columns={"a": "A"}).to_csv(tmp_path / "t.csv", index=False)
    file = write_study(clean, data={"path": "t.csv"}, horizons="3 years")
    study = Design(file, tmp_path / "m")
    study.check()
    assert risks(study).to_numpy() == pytest.approx(expected, abs=1e-6)
    assert sorted(study.cohort.predictors) == sorted(X) and not study.untried
    assert study.cohort.table["gap"].to_numpy() == pytest.approx(clean["gap"], nan_ok=True)


def test_a_validation_describes_the_outcome_and_the_people_whom_it_scored(
    patients, saved, write_study
):
    model = saved(
        eligible={"age": [60, 74]},
        without=["stroke", "cancer"],
        titles={"cvd": "Cardiovascular disease", "a": "Albumin", "age": "Entry age"},
        levels={"sex": {"F": "Female", "M": "Male"}},
        included=["They were from London"],
    )
    table = patients().assign(Stroke=lambda t: (t.index % 10 == 0).astype(int))
    study = Design(write_study(table, sections={"cohort": {"age": [65, 99]}}), model)
    known, scored = study.cohort.known, study.cohort.table
    assert known.account() == {
        "Outcome": "Cardiovascular disease.",
        "Competing events": "Death.",
        "Included": "People with entry age 65 to 74.",
        "Excluded": "People with a history of stroke.",
    }
    assert scored["age"].between(65, 75).all() and not scored["stroke"].any()
    assert (known.title("a"), known.level("sex", "F")) == ("Albumin (mmol/L)", "Female")
    assert "history of cancer, and nothing shows" in study.notes[0]
