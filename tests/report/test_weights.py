"""A study with sampling weights, or with copies of rows: counts of people, estimates weighted."""

import numpy as np
import pandas as pd
import pytest
from lifelines import AalenJohansenFitter

from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.report.case_mix import case_mix
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.new import new_study
from misscvae_lite.report.workspace import Workspace

WEIGHTED = {"weight": "w"}


@pytest.fixture(scope="module")
def population(patients):
    """A rare outcome: follow-up is cut at 400 days."""
    table = patients(12_000).drop(columns=["practice", "region"])
    ended = table["duration"] > 400
    return table.assign(duration=table["duration"].clip(upper=400), event=table["event"] * ~ended)


@pytest.fixture(scope="module")
def sample(population):
    """Every case, and a fifth of the rest."""
    is_case = population["event"] == 1
    kept = is_case | (np.random.default_rng(1).random(len(population)) < 0.2)
    return population.assign(w=np.where(is_case, 1, 5))[kept].reset_index(drop=True)


def true_risk(table, time):
    fitted = AalenJohansenFitter(calculate_variance=False, seed=0)
    with pytest.warns(Warning, match="Tied"):
        fitted.fit(table["duration"], table["event"], 1)
    return fitted.cumulative_density_.iloc[:, 0].asof(time + 0.5)


def test_the_report_counts_people_and_describes_the_population(
    population, sample, open_study, quick_methods, run_templates
):
    study = open_study(sample, data=WEIGHTED, horizons=[300], folds=3, small_cell_threshold=0)
    made = run_templates(study, "123")
    assert all("w" not in X for X in quick_methods)
    risk = 100 * true_risk(population, 300)
    assert risk < 0.5 * 100 * true_risk(sample, 300)

    row = made.tables["calibration"].rows[0]
    assert row["People"].value == len(sample)
    assert row["Observed"].low < risk < row["Observed"].high
    assert row["Expected"].value == pytest.approx(risk, rel=0.07)
    assert row["Observed"].high - row["Observed"].low > 1.3  # the population's own is 1.2 wide

    points = made.tables["calibration_plot"].numbers()  # tenths of the population
    assert points["Expected"].mean() == pytest.approx(risk, rel=0.15)
    rate = 1000 * (population["event"] == 1).sum() / (population["duration"].sum() / 365.25)
    assert made.tables["rates"].rows[0]["Rate per 1,000 person-years"].value == pytest.approx(
        rate, rel=0.05
    )
    table = made.tables["characteristics"].numbers().set_index(["Characteristic", "Level"])["All"]
    assert table["Age", ""] == pytest.approx(population["age"].median(), abs=0.4)
    assert sample["age"].median() > population["age"].median() + 1
    cases = 100 * (population["event"] == 1).mean()
    assert table["Follow-up ends in", "The outcome"] == pytest.approx(cases, rel=0.05)

    benefit = made.tables["decision_curves"].numbers().query("Line == 'Treat all'").iloc[0]
    odds = benefit["Threshold"] / (100 - benefit["Threshold"])
    assert benefit["Net benefit low"] < risk - (100 - risk) * odds < benefit["Net benefit high"]
    assert "<strong>Weighted.</strong>" in (made.folder / "index.html").read_text("utf-8")
    assert pd.read_csv(study.private / "predictions.csv")["w"].tolist() == sample["w"].tolist()


def test_the_scale_of_the_weights_changes_nothing(sample, open_study, use, formula, run_templates):
    use(misscvae=formula(), spline_cox=formula(power=0.5))
    found = []
    for scale in 1, 1024:
        table = sample[:2000].assign(w=sample["w"] * scale)
        study = open_study(table, folder=f"{scale}", data=WEIGHTED, horizons=[300])
        found.append((run_templates(study, "123").folder / "index.html").read_text("utf-8"))
    assert found[0] == found[1]


def test_a_validation_and_its_remedies_are_weighted(population, sample, write_study, tmp_path):
    X = population.drop(columns=["patid", "duration", "event"])
    make_method("cox").fit(X[:4000], population[["duration", "event"]][:4000]).save(tmp_path / "m")
    file = write_study(
        sample, "study", WEIGHTED, horizons=[300], folds=2, saved_model={"time_unit": "days"}
    )
    study = Workspace(file, model=tmp_path / "m")
    for model in study.recalibrated(), study.updated():
        mean = model.predict_cumulative_incidence(X, [300]).mean()
        assert mean == pytest.approx(true_risk(population, 300), rel=0.07)
    assert load_model(tmp_path / "m").meaning_.weight is None


def test_a_validation_stops_on_weights_that_nobody_declared(sample, write_study, tmp_path):
    X = sample.drop(columns=["patid", "duration", "event", "w"])
    make_method("cox").fit(X, sample[["duration", "event"]]).save(tmp_path / "m")
    table = sample.rename(columns={"w": "sampling_weight"})
    file = write_study(table, "study", horizons=[300], saved_model={"time_unit": "days"})
    with pytest.raises(ValueError, match="sampling_weight.*data.weight"):
        Workspace(file, model=tmp_path / "m").check()


def test_a_new_study_proposes_its_weights_and_a_validation_takes_the_models(sample, tmp_path):
    sample.to_csv(tmp_path / "sample.csv", index=False)
    table = {"table": tmp_path / "sample.csv", "id": "patid", "time_unit": "days"}
    file = new_study(tmp_path / "study", **table)
    cohort = Workspace(file).cohort
    assert cohort.weight == "w" and "w" not in cohort.predictors
    model = make_method("cox").fit(
        cohort.X, cohort.y, meaning=cohort.meaning, sample_weight=cohort.weights
    )
    model.save(tmp_path / "model")
    file.write_text(file.read_text("utf-8").replace("  weight:", "  # weight:"), "utf-8")
    study = Workspace(file, model=tmp_path / "model")
    assert study.cohort.weight == "w" and "this cohort has none" not in " ".join(study.notes)
    blanks = case_mix(study).frame().set_index(["Predictor", "Level"]).loc["A", "Not recorded"]
    assert blanks["Development"][-1] == "%" and blanks["Here"].endswith("%)")
    sample.drop(columns="w").to_csv(tmp_path / "sample.csv", index=False)
    assert "this cohort has none" in " ".join(Workspace(file, model=tmp_path / "model").notes)


class Average:
    def fit(self, X, y):
        self.risk = np.mean(y["event"] == 1)

    def predict_cumulative_incidence(self, X, times):
        return np.full((len(X), len(times)), self.risk)


class WeightedAverage(Average):
    def fit(self, X, y, sample_weight):
        self.risk = np.average(y["event"] == 1, weights=sample_weight)


def test_a_rival_gets_the_weights_or_says_that_it_cannot(population, sample, open_study):
    study = open_study(sample, data=WEIGHTED, horizons=[300], folds=2)
    with pytest.raises(ValueError, match="'Mine' cannot take them"):
        study.add_rival("Mine", Average())
    study.add_rival("Mine", WeightedAverage())
    risks = study.predictions(study.main, ["Mine"])["Mine"].risk(300)
    assert risks.mean() == pytest.approx((population["event"] == 1).mean(), rel=0.05)


def test_a_statistic_that_ignores_the_weights_stops(
    sample, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    study = open_study(sample[:1000], data=WEIGHTED, horizons=[300])
    line = 'Statistic("Mean", lambda risk, *_, **weights: risk.mean(), "neither")'
    with pytest.raises(ValueError, match="'Mean' ignores the study's sampling weights"):
        run_templates(study, "2", edits={"ACCURACY = [": f"ACCURACY = [{line},"})


def test_shares_means_and_quartiles_are_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    values, weights = pd.Series(rng.normal(50, 10, 401)), pd.Series(rng.integers(1, 9, 401))
    weights[values > 55] *= 3
    rules, repeated = Rules(0, weights=weights), values.repeat(weights)
    assert rules.mean(values).value == pytest.approx(repeated.mean(), abs=0.05)
    assert rules.quartiles(values).value == pytest.approx(repeated.median(), abs=0.05)
    share = rules.share(values > 55)
    assert share.text == f"{(values > 55).sum()} ({(repeated > 55).mean():.1%})"
    assert rules.share(100, 401).text == "100"
    with pytest.raises(ValueError, match="need the index"):
        rules.mean(values.set_axis(values.index + 1000))


def test_a_quartile_is_never_the_value_of_a_few_who_weigh_much():
    values = pd.Series(np.arange(100.0))
    rules = Rules(5, weights=pd.Series(np.where(values > 97, 1000, 1)))
    assert rules.quartiles(values).text == "95 [95, 95]"


@pytest.mark.parametrize("has_ids", [True, False])
def test_copies_are_one_person_in_one_fold(patients, open_study, has_ids):
    drawn = patients(1500).sample(frac=1, replace=True, random_state=0)
    times_drawn = drawn.index.value_counts(sort=False)
    table = drawn if has_ids else drawn.drop(columns="patid")
    study = open_study(table.reset_index(drop=True), horizons=[900])
    cohort = study.cohort
    assert len(cohort.table) == len(times_drawn) == 1500 - study.copies
    assert not cohort.table["age"].duplicated().any()
    assert (cohort.weights / cohort.weights.min()).round().tolist() == times_drawn.tolist()
    assert cohort.flow.iloc[-1].tolist() == ["Copy of another row", study.copies, len(times_drawn)]


def test_a_doubled_table_gives_the_report_of_the_table(
    patients, open_study, quick_methods, run_templates
):
    table, found = patients(800).drop(columns="patid"), []
    for times in 1, 2:
        doubled = pd.concat([table] * times, ignore_index=True)
        study = open_study(doubled, folder=f"{times}", horizons=[900], folds=2)
        found.append(run_templates(study, "2").tables["paired"].frame())
        found.append(run_templates(study, "3").tables["calibration"].frame())
    assert found[0].equals(found[2]) and found[1].equals(found[3])
