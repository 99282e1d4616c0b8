"""A study with `analysis.later`, on dated records whose true risks are known on every day."""

import numpy as np
import pandas as pd
import pytest
import yaml

from misscvae_lite.baselines import make_method
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.validate import validate_model
from misscvae_lite.report.wording import over_time
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.runner import Runner

YEAR = 365


@pytest.fixture
def write_records(tmp_path):
    """A marker is measured each year, and sets the hazard until the next.

    From the third year on, every hazard is multiplied by `drift`, which no record shows.
    """

    def write(n=3000, drift=1.0, change=lambda people: people, **analysis):
        rng = np.random.default_rng(0)
        marker = rng.normal(size=(n, 6))
        hazard = 0.1 * np.exp(marker) * np.where(np.arange(6) >= 2, drift, 1)
        waits = rng.exponential(1 / hazard)
        deaths = np.where(waits < 1, np.ceil((np.arange(6) + waits) * YEAR), np.inf).min(axis=1)
        people = pd.DataFrame(
            {
                "id": np.arange(n) + 7_000_000,
                "age": rng.integers(40, 80, n),
                "sex": rng.choice(["female", "male"], n),
                "end": np.minimum(deaths, 6 * YEAR).astype(int),
                "died": np.isfinite(deaths).astype(int),
            }
        )
        people = change(people)
        tests = pd.DataFrame(
            {
                "id": people["id"].repeat(6).to_numpy(),
                "day": np.tile(np.arange(6) * YEAR, n),
                "value": marker.ravel() + 10,
            }
        )
        people.to_parquet(tmp_path / "people.parquet")
        tests[tests["day"] < people["end"].repeat(6).to_numpy()].to_parquet(tmp_path / "t.parquet")
        settings = {
            "data": {
                "format": "dated",
                "path": "people.parquet",
                "dates": "days",
                "columns": {"end": "end", "died": "died"},
                "records": [{"file": "t.parquet", "name": "marker", "date": "day"}],
            },
            "cohort": {"index": "supplied"},
            "outcome": {"first_of": ["death"]},
            "predictors": {
                "measurement_window_days": [-300, 0],
                "measurements": {"marker": {"unit": "score", "range": [0, 20]}},
            },
            "analysis": {"horizons": [YEAR], "folds": 2, "later": ["1 year", 730]} | analysis,
        }
        (tmp_path / "study.yml").write_text(yaml.safe_dump(settings))
        return tmp_path / "study.yml", people, marker

    return write


class Marker:
    """The true risk by a year before any drift. It knows whom it was fitted to."""

    def fit(self, X, y):
        self.seen = X.index

    def predict_cumulative_incidence(self, X, times):
        assert not X.index.isin(self.seen).any()
        return -np.expm1(-0.1 * np.outer(np.exp(X["marker"] - 10), times / YEAR))


def test_each_day_has_its_own_people_records_and_outcomes(write_records, quick_methods):
    file, people, marker = write_records()
    study = Workspace(file)
    study.runner = Runner(1)
    study.add_rival("Truth", Marker())
    found = [at for at in study.held_out_later() if at.method == "Truth"]
    assert [at.since.label for at in found] == ["At the index", "1 year", "730 days"]
    for year, at in enumerate(found):
        alive = people[people["end"] > year * YEAR]
        ids = study.cohort.table["patid"][at.people.index].astype(int)
        assert sorted(ids) == alive["id"].tolist()
        rows = ids.to_numpy() - 7_000_000
        assert at.people["duration"].tolist() == (people["end"][rows] - year * YEAR).tolist()
        assert np.allclose(at.risk, -np.expm1(-0.1 * np.exp(marker[rows, year])), atol=1e-4)


def test_a_later_row_is_predicted_by_the_fold_that_never_saw_the_person(
    write_records, quick_methods
):
    file, _, marker = write_records(n=1000)
    study = Workspace(file)
    at = next(a for a in study.held_out_later() if a.method == "misscvae" and a.since.time == YEAR)
    X, y = study.cohort.X, study.cohort.y
    rows = study.cohort.table["patid"].astype(int) - 7_000_000
    then = X.assign(marker=marker[rows, 1] + 10, age=X["age"] + 1)
    for train, test in study.main.folds:
        model = make_method("cox", 0).fit(X[train], y[train]).trusting(*X)
        own = at.risk[test[at.risk.index]]
        risks = model.predict_table(then.loc[own.index], [YEAR])[f"risk_{YEAR}"]
        assert np.allclose(own, risks, atol=2e-3)


def test_the_report_finds_a_drift_on_the_day_that_it_starts(
    write_records, quick_methods, run_templates
):
    file, people, _ = write_records(drift=2)
    made = run_templates(Workspace(file), "5", drawn=True)
    numbers = made.tables["later"].numbers().query("Method == 'Spline Cox'")
    for year, row in enumerate(numbers.to_dict("records")):
        alive = people[people["end"] > year * YEAR]
        died = (alive["died"] == 1) & (alive["end"] <= (year + 1) * YEAR)
        assert row["Observed"] == pytest.approx(100 * died.mean(), abs=0.06)
        assert (row["O/E low"] > 1.2) == (year == 2)
    assert "too low after 730 days" in made.findings["Later consultations"].text


def test_a_saved_model_is_validated_on_later_days(write_records, no_kernels, tmp_path):
    file, *_ = write_records(n=1500, drift=2)
    cohort = Workspace(file).cohort
    y = cohort.y.assign(event=cohort.y["event"] * (cohort.y["duration"] <= 2 * YEAR))
    y["duration"] = y["duration"].clip(upper=2 * YEAR)
    make_method("cox").fit(cohort.X, y, meaning=cohort.meaning).save(tmp_path / "model")
    release = validate_model(tmp_path / "model", file, jobs=1).parent
    ratios = pd.read_csv(next(release.glob("tables/*_later.csv")))["O/E"]
    assert ratios.tolist() == pytest.approx([1, 1, 1.8], abs=0.25)


def test_a_models_age_limit_leaves_people_out_as_the_studys_own_would(write_records, tmp_path):
    file, *_ = write_records(n=600)
    plain = file.read_text()
    file.write_text(plain.replace("index: supplied", "index: supplied\n  age: [40, 70]"))
    study = Workspace(file)
    cohort = study.cohort
    make_method("cox").fit(cohort.X, cohort.y, meaning=cohort.meaning).save(tmp_path / "model")
    file.write_text(plain)
    validation = Workspace(file, model=tmp_path / "model")
    for ours, theirs in zip(study.consultations, validation.consultations, strict=True):
        assert ours.table["age"].max() == 70
        assert ours.table["duration"].equals(theirs.table["duration"])


def test_a_few_deaths_among_those_who_pass_the_age_limit_cannot_be_counted(
    write_records, quick_methods
):
    """The curve of incidence gives the deaths in the second year, and so would the later row."""

    def change(people):
        people["age"] = 60
        second_year = people.index[people["end"].between(YEAR + 1, 2 * YEAR)]
        people.loc[[*second_year[:3], *people.index[people["died"] == 0][:20]], "age"] = 70
        people.loc[people.index[people["end"].between(3 * YEAR, 4 * YEAR)][:20], "age"] = 70
        return people

    file, *_ = write_records(change=change, horizons=[YEAR, 5 * YEAR], later=[YEAR])
    file.write_text(file.read_text().replace("index: supplied", "index: supplied\n  age: [40, 70]"))
    study = Workspace(file)
    at = next(at for at in study.held_out_later() if at.since.time and at.horizon.time == YEAR)
    assert not study.guarded(at, study.rules.count(100)).is_shown


def test_the_summary_names_a_slope_that_has_drifted():
    rules = Rules(0)

    def day(since, slope):
        fine = rules.estimate([1.0, 0.9, 1.1], 100, 50)
        cells = {"Uno's C": fine, "O/E": fine, "Slope": rules.estimate(slope, 100, 50)}
        return {"Time since index": since} | cells

    text = over_time([day("0", [1, 0.9, 1.1]), day("3 years", [0.59, 0.45, 0.72])])
    assert text.endswith(
        "Risks are too extreme after 3 years, with a slope of 0.59 (0.45 to 0.72)."
    )


@pytest.mark.parametrize("deaths, is_shown", [(3, False), (40, True)])
def test_a_day_that_a_few_events_set_apart_from_the_last_is_withheld(
    write_records, quick_methods, run_templates, deaths, is_shown
):
    def change(people):
        between = people.index[people["end"].between(YEAR + 1, 2 * YEAR)]
        people.loc[between[deaths:], ["end", "died"]] = 6 * YEAR, 0
        return people

    file, *_ = write_records(change=change, horizons=[3 * YEAR])
    table = run_templates(Workspace(file), "5").tables["later"]
    first, second = table.rows[1:3]
    for name in "People", "Events", "Observed", "Expected", "O/E":
        assert first[name].is_shown and second[name].is_shown == is_shown
        assert table.exact.rows[2][name].is_shown


def test_a_day_too_late_for_one_horizon_keeps_the_others(write_records):
    file, *_ = write_records(n=600, horizons=[YEAR, 5 * YEAR])
    study = Workspace(file)
    assert [len(day.horizons) for day in study.consultations] == [2, 1]


@pytest.mark.parametrize("later", ["5.5 years", "20 years"])
def test_a_day_too_late_for_every_horizon_stops(write_records, later):
    with pytest.raises(ValueError, match=f"analysis.later: .* {later} after the index.*earlier"):
        Workspace(write_records(n=600, later=later)[0])


def test_a_table_has_no_later_records(patients, open_study):
    with pytest.raises(ValueError, match="later.*dated"):
        open_study(patients(), later=["1 year"])
