"""Blanks read each way, and a site that never collected a predictor."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.export import export_model
from misscvae_lite.report.validate import validate_model
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.study import readings

DAYS, PREDICTORS, OUTCOME = 1000, ["age", "crp", "urea"], ["duration", "event"]
OPTIONS = {"horizons": [DAYS], "folds": 2, "subgroups": []}


def clinic(n=3000, seed=0, sign=1.5):
    """Two in five are unwell, and just they have CRP measured. `sign` is their log hazard ratio."""
    rng = np.random.default_rng(seed)
    age, crp, urea = rng.normal(size=(3, n))
    unwell = rng.random(n) < 0.4
    days = rng.exponential(8000 * np.exp(-0.5 * age - 0.3 * urea - sign * unwell))
    return pd.DataFrame(
        {
            "age": 70 + 5 * age,
            "crp": np.where(unwell, 20 + 3 * crp, np.nan),
            "urea": 9 + urea,
            "duration": np.ceil(days).clip(max=1200),
            "event": 1 * (days < 1200),
        }
    )


def risk(model, table):
    return model.predict_cumulative_incidence(table, [DAYS])[:, 0]


@pytest.fixture
def save(tmp_path):
    def save_(method="cox", table=None, predictors=PREDICTORS, **meaning):
        table = clinic(seed=1) if table is None else table
        meaning = Meaning(time_unit="days", **meaning)
        model = make_method(method).fit(table[predictors], table[OUTCOME], meaning=meaning)
        model.save(tmp_path / "model")
        return tmp_path / "model"

    return save_


def test_the_report_finds_what_a_blank_is_worth_and_what_it_risks(
    open_study, quick_methods, run_templates
):
    study = open_study(clinic(), **OPTIONS)
    made = run_templates(study, "23", drawn=True)
    assert len(quick_methods) == 4  # one fit for each method and fold
    scores = made.tables["blanks"].numbers().set_index(["Records", "Statistic"])
    assert set(scores.loc["As they are", "Favours"]) == {"Not recorded"}
    assert scores.loc[("70% of results lost", "Brier"), "Favours"] == "Unknown"
    assert "default reading does better" in made.findings["What the blanks are worth"].text

    # With the true model, 70% of the unwell pass for well. Read as unknown, a blank is an average.
    table = clinic()
    had, unwell = table["event"].eq(1) & table["duration"].le(DAYS), table["crp"].notna()
    well, kept = had[~unwell].mean(), 0.3 * had[unwell].sum() / len(had)
    blank = 1 - 0.3 * unwell.mean()
    expected = [had.mean(), kept + blank * well, kept + blank * had.mean()]
    ratios = made.tables["results_lost"].numbers()["O/E"]
    assert list(ratios[[0, 2, 3]]) == pytest.approx([had.mean() / e for e in expected], rel=0.06)
    assert "so the risks are then too low" in made.findings["If results are lost"].text
    assert made.tables["results_lost_plot"].frame().groupby(["Panel", "Line"]).ngroups == 4
    assert {at.method for at in study.held_out()} == {"misscvae", "spline_cox"}
    assert "read as unknown: it averaged" in (made.folder / "index.html").read_text("utf-8")


def test_a_blank_that_says_nothing_is_found_to_be_worth_nothing(
    open_study, quick_methods, run_templates
):
    made = run_templates(open_study(clinic(sign=0), **OPTIONS), "23")
    assert "neither reading" in made.findings["What the blanks are worth"].text
    assert made.tables["results_lost"].numbers()["O/E"].between(0.9, 1.1).all()


def test_a_samples_risks_are_those_of_the_model_that_held_them_out(
    open_study, quick_methods, run_templates, monkeypatch
):
    monkeypatch.setattr(readings, "PEOPLE", (1000, 1000))
    monkeypatch.setattr(readings, "EVENTS", 100)
    study = open_study(table := clinic(), **OPTIONS)
    as_they_are, lost = study.blanks.readings
    train, test = study.main.folds[0]
    people = table.loc[as_they_are.unknown.people.index.intersection(table.index[test])]
    model = make_method("cox").fit(table[PREDICTORS][train], table[OUTCOME][train])
    assert len(lost.unknown.people) == 1000 and 400 < len(people) < 600
    for at, reader in zip(as_they_are[1:], [model, model.unknown_if_blank()], strict=True):
        assert list(at.risk[people.index]) == pytest.approx(risk(reader, people), abs=1e-5)
    assert lost.unknown.had.mean() == pytest.approx(study.held_out()[0].had.mean(), abs=0.002)
    moved = (lost.not_recorded.risk - as_they_are.not_recorded.risk).abs() > 1e-6
    assert moved.groupby(table["crp"].notna()).mean().tolist() == pytest.approx([0, 0.7], abs=0.06)
    assert "random sample of 1,000" in run_templates(study, "2").tables["blanks"].caption


@pytest.mark.parametrize(
    "people, events, size",
    [(6000, 900, 6000), (50_000, 9000, 5000), (50_000, 1000, 15_000), (10**6, 10**5, 10_000)],
)
def test_a_sample_has_enough_people_and_events(people, events, size):
    y = pd.DataFrame({"duration": 1.0, "event": (np.arange(people) < events).astype(int)})
    X = pd.DataFrame({"a": 1.0}, y.index)
    assert len(readings.draw_losses(X, y, 2.0, Meaning(), seed=0)) == size


def test_a_formulas_value_is_lost_with_its_inputs():
    X = pd.DataFrame({"a": 1.0, "B": 2.0, "ratio": 0.5}, range(2000))
    lost = readings.draw_losses(X, clinic(2000), DAYS, Meaning(formulas={"ratio": "a / b"}), seed=0)
    assert lost["ratio"].equals(lost["a"] | lost["B"])
    assert lost["ratio"].mean() == pytest.approx(1 - 0.3**2, abs=0.02)


def test_a_reading_that_differs_for_a_few_events_is_withheld(
    open_study, quick_methods, run_templates
):
    """The difference in Brier scores would count the events of the twenty who have a blank."""
    table = clinic(800).drop(columns="crp")
    had = table["event"].eq(1) & table["duration"].le(DAYS)
    table.loc[[*table.index[had][:2], *table.index[~had][:18]], "urea"] = np.nan
    made = run_templates(open_study(table, **OPTIONS), "23")
    scores = made.tables["blanks"]
    assert [set(scores.frame()[name][:6]) for name in ("Unknown", "Difference")] == [{"–"}] * 2
    assert not scores.frame()["Favours"][:6].any() and scores.exact.rows[0]["Difference"].is_shown
    assert "Too few people" in made.findings["What the blanks are worth"].text
    assert [x == "–" for x in made.tables["results_lost"].frame()["Slope"]] == [0, 1, 0, 0]
    assert made.tables["results_lost_plot"].frame().groupby(["Panel", "Line"]).ngroups == 3


def test_the_summary_says_when_nothing_is_missing(open_study, quick_methods, run_templates):
    made = run_templates(open_study(clinic(500).drop(columns="crp"), **OPTIONS), "23")
    assert "No predictor is ever missing" in made.findings["What the blanks are worth"].text
    assert "read each way" not in (made.folder / "index.html").read_text("utf-8")


def test_the_papers_model_cannot_read_a_blank_as_unknown(open_study):
    model = {"kind": "misscvae_paper"}
    found = open_study(clinic(200), model=model, **OPTIONS).blanks
    assert not found.readings and "of a kind that cannot" in found.why_not


def test_a_model_of_an_earlier_release_is_validated_and_told_to_be_fitted_again(
    root, write_study, quick_methods, run_templates
):
    model, rng = root / "tests/model/released/v5_updated", np.random.default_rng(0)
    people = pd.read_csv(model.with_name("patients.csv")).iloc[:, :6]
    site = people.sample(400, replace=True, random_state=0, ignore_index=True)
    site = site.assign(duration=rng.integers(1, 2000, 400), event=rng.integers(3, size=400))
    options = OPTIONS | {"trust": list(people), "data": {"event_codes": {0: 0, 1: 1, 2: 2}}}
    made = run_templates(Workspace(write_study(site, **options), model=model), "23")
    assert "must be fitted again" in made.findings["What the blanks are worth"].text
    assert made.tables["calibration"].rows and not made.tables["results_lost"].rows
    with pytest.raises(ValueError, match="analysis.unknown_if_blank: .*again"):
        Workspace(write_study(site, unknown_if_blank=["crp"], **options), model=model)


@pytest.mark.parametrize("how", ["absent", "blank"])
def test_a_site_that_never_collected_a_predictor_must_say_so(save, write_study, how):
    site, model = clinic(), save()
    site = site.drop(columns="crp") if how == "absent" else site.assign(crp=np.nan)
    with pytest.raises(ValueError, match="study.yml: .*'crp'.*analysis.unknown_if_blank"):
        Workspace(write_study(site, **OPTIONS), model=model)
    with pytest.raises(ValueError, match="analysis.unknown_if_blank: .*Did you mean 'crp'"):
        Workspace(write_study(site, unknown_if_blank=["crpp"], **OPTIONS), model=model)
    with pytest.raises(ValueError, match="unknown_if_blank is for validating a saved model"):
        Workspace(write_study(site, unknown_if_blank=["crp"], **OPTIONS))


def test_such_a_site_is_validated_and_its_copies_need_no_such_column(
    save, write_study, no_kernels, tmp_path
):
    site, model = clinic().drop(columns="crp"), save("misscvae")
    file = write_study(site, "site", unknown_if_blank=["CRP"], **OPTIONS)
    copies = [tmp_path / name for name in ("recalibrated", "updated", "refitted")]
    page = validate_model(model, file, *copies).read_text("utf-8")
    assert "might hold: CRP." in page and "collected</span>" in page
    assert "could not be tried" not in page and "Testing habits differ" not in page
    assert "other than those taken as unknown" in page and "lack at least one test" not in page
    saved = pd.read_csv(file.parent / "private" / "predictions.csv").filter(like="1,000 days")
    observed = (site["event"].eq(1) & site["duration"].le(DAYS)).mean()
    assert len(saved.columns) >= 4 and list(saved.mean()) == pytest.approx(
        [observed] * len(saved.columns), rel=0.08
    )
    for folder in copies:
        assert risk(load_model(folder), site).mean() == pytest.approx(observed, rel=0.08)
    assert list(load_model(copies[2]).feature_names_in_) == ["age", "urea"]
    export_model(load_model(copies[1]), [str(DAYS)], tmp_path / "export")
    assert (tmp_path / "export" / "score.R").exists()
    assert Workspace(write_study(site, "again", **OPTIONS), model=copies[1]).unknown == ["crp"]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_formulas_input_may_be_unknown_while_other_blanks_are_not(save, write_study, kept):
    def with_a_ratio(table):
        size = 2 + np.random.default_rng(0).random(len(table))
        table = table.assign(size=np.where(table.index % 7 > 0, size, np.nan))
        return table.assign(ratio=table["urea"] / table["size"])

    formula = {"formulas": {"ratio": "urea / size"}}
    model = save("cox", with_a_ratio(clinic(seed=1)), ["age", "crp", "ratio"], **formula)
    site = with_a_ratio(clinic(600)).drop(columns="ratio")
    site["urea"] = site["urea"].where(site.index < kept * 600)
    site = site.dropna(axis=1, how="all")
    study = Workspace(write_study(site, unknown_if_blank=["urea"], **OPTIONS), model=model)
    expected = risk(load_model(model).unknown_if_blank("urea", "ratio"), site)
    assert list(study.predictions(study.main)["cox"].risk(DAYS)) == pytest.approx(
        expected, abs=1e-6
    )
    assert study.unknown == ["ratio"] and not study.untried and study.blanks.readings


def test_no_byte_tells_an_uncollected_test_from_one_that_a_few_had(
    save, write_study, quick_methods, run_templates
):
    site, model, pages = clinic(500), save(), []
    few = site["crp"].where(site["crp"].notna().cumsum() <= 3)
    for table in (site.drop(columns="crp"), site.assign(crp=few)):
        study = Workspace(write_study(table, unknown_if_blank=["crp"], **OPTIONS), model=model)
        pages.append((run_templates(study).folder / "index.html").read_text("utf-8"))
    assert pages[0] == pages[1]


def test_the_development_cohort_less_a_column_does_not_pass_for_another(save, write_study):
    file = write_study(clinic(seed=1).drop(columns="crp"), unknown_if_blank=["crp"], **OPTIONS)
    assert Workspace(file, model=save()).same_people
